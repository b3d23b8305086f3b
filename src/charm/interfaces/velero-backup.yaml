summary: Tells Velero what to back up
interface: velero_backup_config
role: provides
arguments:
  include-namespaces: {about: A list, default: []}
  include-resources: {about: A list, default: []}
  exclude-namespaces: {about: A list, default: []}
  exclude-resources: {about: A list, default: []}
  label-selector: {about: A map, default: null}
  include-cluster-resources: {about: true or false, default: null}
  ttl: {about: "How long a backup is kept, such as 24h", default: null}
publish: |
  app: {{ app_name }}
  model: {{ juju.model }}
  relation_name: {{ endpoint }}
  spec:
  {% for name, value in args.items() %}
    {{ name | replace("-", "_") }}: {{ none if value == [] else value }}
  {% endfor %}
