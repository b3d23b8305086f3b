summary: Reads the address and keys of MinIO
interface: object-storage
role: requires
serialized: [v1]
gives:
  endpoint: string
  secure: boolean
  access-key: string
  secret-key: secret
  service: string
  namespace: string?
  port: integer
read: |
  {% set sent = remote.data %}
  {% if sent.service and sent.port %}
  endpoint: {{ sent.service ~ ("." ~ sent.namespace if sent.namespace else "") ~ ":" ~ sent.port }}
  {% endif %}
  {% for key, value in sent.items() if key != "endpoint" %}
  {{ key }}: {{ value }}
  {% endfor %}
example:
  app-data:
    _supported_versions: "- v1\n"
    data: "{access-key: minio, secret-key: example-secret, service: minio, namespace: storage, port: 9000, secure: false}"
