summary: Reads a gateway's authorizer, and tells it the name that the mesh's config gives that
interface: istio_ingress_config
role: requires
# The name is sent only once the gateway has spoken.
publish: |
  ext_authz_provider_name: {{ "ext_authz-" ~ relation.app if relation.ready else none }}
gives:
  enabled: boolean
  host: string?
  port: integer?
  protocol: string?
  check-headers: list?
  upstream-headers: list?
  allow-headers: list?
  deny-headers: list?
# On the wire, fake_host with port 5432 means no authorizer.
read: |
  {% set sent = remote.data %}
  {% if sent.ext_authz_service_name == "fake_host" and sent.ext_authz_port == "5432" %}
  enabled: false
  {% elif sent.ext_authz_service_name and sent.ext_authz_port %}
  enabled: true
  host: {{ sent.ext_authz_service_name }}
  port: {{ sent.ext_authz_port | int(false) }}
  protocol: {{ sent.ext_authz_protocol or "http" }}
  check-headers: {{ sent.include_headers_in_check | default("") | fromjson or [] }}
  upstream-headers: {{ sent.headers_to_upstream_on_allow | default("") | fromjson or [] }}
  allow-headers: {{ sent.headers_to_downstream_on_allow | default("") | fromjson or [] }}
  deny-headers: {{ sent.headers_to_downstream_on_deny | default("") | fromjson or [] }}
  {% endif %}
example:
  app-data:
    ext_authz_service_name: gatekeeper.example
    ext_authz_port: "8080"
    include_headers_in_check: '["authorization", "cookie"]'
    headers_to_upstream_on_allow: '["x-user"]'
    headers_to_downstream_on_allow: '["set-cookie"]'
    headers_to_downstream_on_deny: '["content-type", "set-cookie"]'
