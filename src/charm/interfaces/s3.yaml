summary: Asks for a bucket and its keys
interface: s3
role: requires
arguments:
  bucket: {about: "The provider may make it, or choose another", default: null}
  path: {about: A folder in the bucket, default: null}
# A provider that sends no version answers only a request for some bucket.
publish: |
  version: "1"
  requested-secrets: [access-key, secret-key]
  bucket: {{ args.bucket or ("relation-" ~ relation.id if relation.data.unversioned else none) }}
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
  unversioned: boolean?
read: |
  {% set sent = remote.data %}
  {% for key in ["access-key", "secret-key", "bucket", "path", "region"] %}
  {{ key }}: {{ sent[key] or none }}
  {% endfor %}
  {% if sent.endpoint %}
  url: {{ sent.endpoint }}
  endpoint: {{ sent.endpoint.split("://")[-1].rstrip("/") }}
  secure: {{ sent.endpoint.startswith("https://") or ("://" not in sent.endpoint and sent.endpoint.endswith(":443")) }}
  {% endif %}
  unversioned: {{ true if sent and not sent.version and not args.bucket else none }}
  uri-style: {{ sent['s3-uri-style'] or none }}
  ca: {{ (sent['tls-ca-chain'] | default("") | fromjson or []) | join("\n") or none }}
example:
  app-data: {version: "1", bucket: data, endpoint: "https://s3.example", region: eu-1}
  secrets:
    secret-extra: {access-key: example-access, secret-key: example-secret}
