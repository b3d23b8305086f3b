summary: Asks for a bucket and its keys
interface: s3
role: requires
arguments:
  bucket: {about: The provider may choose another}
  path: {about: A folder in the bucket, default: null}
publish: |
  version: "1"
  requested-secrets: [access-key, secret-key]
  bucket: {{ args.bucket }}
  path: {{ args.path }}
secrets: [secret-extra]
gives:
  access-key: string
  secret-key: secret
  url: string?
  endpoint: string?
  secure: boolean?
  bucket: string?
  path: string?
  region: string?
  uri-style: string?
  ca: string?
read: |
  {% set sent = remote.data %}
  {% for key in ["access-key", "secret-key", "bucket", "path", "region"] %}
  {{ key }}: {{ sent[key] or none }}
  {% endfor %}
  {% if sent.endpoint %}
  url: {{ sent.endpoint }}
  endpoint: {{ sent.endpoint.split("://")[-1].rstrip("/") }}
  secure: {{ sent.endpoint.startswith("https://") }}
  {% endif %}
  uri-style: {{ sent['s3-uri-style'] or none }}
  ca: {{ (sent['tls-ca-chain'] | default("") | fromjson or []) | join("\n") or none }}
example:
  app-data: {version: "1", bucket: data, endpoint: "https://s3.example", region: eu-1}
  secrets:
    secret-extra: {access-key: example-access, secret-key: example-secret}
