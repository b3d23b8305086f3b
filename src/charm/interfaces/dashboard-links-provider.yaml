summary: Reads the links that an application wants in the Kubeflow dashboard
interface: kubeflow_dashboard_links
role: provides
gives: {links: list}
read: |
  {% if remote.data.dashboard_links %}
  {% set sent = remote.data.dashboard_links | fromjson or [] %}
  {% set locations = ["menu", "external", "quick", "documentation"] %}
  {% if sent is string or sent is mapping or sent is not iterable %}{{ fail("its links are not a list") }}{% endif %}
  links: [
  {% for link in sent %}
    {% if link is not mapping or link.text is not string or link.link is not string %}
      {{ fail("link " ~ loop.index ~ " needs text under `text` and `link`") }}
    {% endif %}
    {% if link.location not in locations %}
      {{ fail("the location of link " ~ loop.index ~ " is not one of " ~ locations | join(", ")) }}
    {% endif %}
    {
      text: {{ link.text }},
      link: {{ link.link }},
      location: {{ link.location }},
      icon: {{ link.icon | default("icons:link") }},
      type: {{ link.type | default("item") }},
      desc: {{ link.desc | default("") }}
    },
  {% endfor %}
    ]
  {% endif %}
example:
  app-data:
    dashboard_links: '[{"text": "Shop", "link": "/shop/", "location": "menu", "icon": "store", "type": "item", "desc": ""}]'
