summary: Tells Velero what to back up
interface: velero_backup_config
role: provides
arguments:
  include-namespaces: {about: "A list. While it is empty, nothing is asked for", default: null}
  include-resources: {about: A list, default: null}
  exclude-namespaces: {about: A list, default: null}
  exclude-resources: {about: A list, default: null}
  label-selector: {about: A map, default: null}
  include-cluster-resources: {about: true or false, default: null}
  ttl: {about: "How long a backup is kept, such as 24h", default: null}
# To Velero, an empty list of namespaces means all of them.
publish: |
  {% if args['include-namespaces'] != [] %}
  app: {{ app_name }}
  model: {{ juju.model }}
  relation_name: {{ endpoint }}
  spec:
  {% for name, value in args.items() %}
    {{ name | replace("-", "_") }}: {{ [value] if value is string and name != "ttl" else value }}
  {% endfor %}
  {% endif %}
