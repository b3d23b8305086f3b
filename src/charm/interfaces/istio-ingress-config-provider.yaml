summary: Tells Istio's control plane of a gateway's authorizer, and reads the name that it gets there
interface: istio_ingress_config
role: provides
arguments:
  host: {about: "The authorizer's host. Without one, the control plane is told that there is none", default: null}
  port: {about: Its port, default: 80}
  protocol: {about: "http or grpc", default: http}
  check-headers:
    about: The request's headers that it is shown
    default: [authorization, cookie, x-forwarded-for, x-forwarded-host, x-forwarded-proto, x-forwarded-uri, x-forwarded-prefix]
  upstream-headers:
    about: The headers of its approval that the application gets
    default: [authorization, path, x-auth-request-user, x-auth-request-email, x-auth-request-access-token]
  allow-headers: {about: The headers of its approval that the client gets, default: [set-cookie]}
  deny-headers: {about: The headers of its refusal that the client gets, default: [content-type, set-cookie]}
# On the wire, fake_host with port 5432 means no authorizer.
publish: |
  {% if args.host %}
  ext_authz_service_name: {{ args.host }}
  ext_authz_port: {{ args.port | int | string }}
  ext_authz_protocol: {{ args.protocol }}
  include_headers_in_check: {{ args['check-headers'] }}
  headers_to_upstream_on_allow: {{ args['upstream-headers'] }}
  headers_to_downstream_on_allow: {{ args['allow-headers'] }}
  headers_to_downstream_on_deny: {{ args['deny-headers'] }}
  {% else %}
  ext_authz_service_name: fake_host
  ext_authz_port: "5432"
  {% endif %}
gives: {name: string}
read: |
  name: {{ remote.data.ext_authz_provider_name or none }}
example:
  app-data: {ext_authz_provider_name: ext_authz-gateway}
