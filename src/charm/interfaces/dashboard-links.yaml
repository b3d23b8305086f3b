summary: Shows links in the Kubeflow dashboard
interface: kubeflow_dashboard_links
role: requires
arguments:
  links: {about: "Each has text, link and location, and may have icon, type and desc"}
publish: |
  {% set keys = ["text", "link", "location", "icon", "type", "desc"] %}
  {% set locations = ["menu", "external", "quick", "documentation"] %}
  {% if args.links is string or args.links is mapping %}{{ fail("`links` must be a list of maps") }}{% endif %}
  dashboard_links: [
  {% for link in args.links %}
    {% set which = "link " ~ loop.index %}
    {% if link is not mapping %}{{ fail(which ~ " must be a map") }}{% endif %}
    {% for key in link if key not in keys %}
      {{ fail(which ~ " has the unknown key `" ~ key ~ "`; the keys are " ~ keys | join(", ")) }}
    {% endfor %}
    {% for key in keys if link.get(key, none if key in keys[:3] else "") is not string %}
      {{ fail(which ~ " needs text under `" ~ key ~ "`") }}
    {% endfor %}
    {% if link.location not in locations %}
      {{ fail("the location of " ~ which ~ " must be one of " ~ locations | join(", ")) }}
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
