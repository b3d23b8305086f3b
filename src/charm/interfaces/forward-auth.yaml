summary: Reads where a gateway should ask whether to let a request in
interface: forward_auth
role: requires
arguments:
  apps: {about: The applications that the gateway routes to, default: []}
publish: |
  ingress_app_names: {{ args.apps | unique | list }}
gives: {url: string, host: string, port: integer, apps: list, headers: list}
read: |
  {% set url = remote.data.decisions_address %}
  {% if url and remote.data.app_names %}
  {% if url is not matching("https?://[^/:@?#]+(:[0-9]+)?(/.*)?") %}{{ fail("its address is not an HTTP URL") }}{% endif %}
  {% set place = url.split("/")[2].split(":") %}
  url: {{ url }}
  host: {{ place[0] | lower }}
  port: {{ place[1] | int if place | length > 1 else (443 if url.startswith("https:") else 80) }}
  apps: {{ remote.data.app_names | fromjson }}
  headers: {{ remote.data.headers | default("") | fromjson or [] }}
  {% endif %}
example:
  app-data: {decisions_address: "http://gatekeeper.example:8080", app_names: "[]", headers: '["x-user"]'}
