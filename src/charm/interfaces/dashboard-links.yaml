summary: Shows links in the Kubeflow dashboard
interface: kubeflow_dashboard_links
role: requires
arguments:
  links: {about: "Each has text, link and location, and may have icon, type and desc"}
publish: |
  {% set keys = ["text", "link", "location", "icon", "type", "desc"] %}
  {% set locations = ["menu", "external", "quick", "documentation"] %}
  dashboard_links: [
  {% for link in args.links %}
    {% for key in link if key not in keys %}{{ fail("a link has no key `" ~ key ~ "`") }}{% endfor %}
    {
      text: {{ link.text }},
      link: {{ link.link }},
      location: {{ link.location if link.location in locations else fail("a link's location is one of " ~ locations | join(", ")) }},
      icon: {{ link.icon | default("icons:link") }},
      type: {{ link.type | default("item") }},
      desc: {{ link.desc | default("") }}
    },
  {% endfor %}
    ]
