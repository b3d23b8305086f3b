summary: Has an Istio gateway route paths, or gRPC services, to a Service
interface: istio_ingress_route
role: requires
arguments:
  routes:
    about: A list of maps with name, prefix and port, and perhaps rewrite and service
    default: []
  grpc-routes:
    about: A list of maps with name, grpc-service and port, and perhaps service
    default: []
  listener: {about: "The gateway's port for routes. By default 443 if it has TLS, or else 80", default: null}
publish: |
  {% set listener = {"port": args.listener or (443 if relation.data.tls else 80), "protocol": "HTTP"} %}
  config:
    model: {{ juju.model }}
    listeners: [
      {% if args.routes %}{{ listener }},{% endif %}
      {% for port in args['grpc-routes'] | map(attribute="port") | unique %}{{ {"port": port, "protocol": "GRPC"} }},{% endfor %}
      ]
    http_routes: {% if not args.routes %}[]{% endif %}
    {% for route in args.routes %}
      - name: {{ route.name }}
        listener: {{ listener }}
        backends: [{service: {{ route.service or app_name }}, port: {{ route.port | int }}, weight: null}]
        hostnames: null
        matches: [{headers: null, path: {type: PathPrefix, value: {{ route.prefix }} }, method: null}]
        filters:
        {% if route.rewrite %}
          - type: URLRewrite
            urlRewrite: {hostname: null, path: {type: ReplacePrefixMatch, replacePrefixMatch: {{ route.rewrite }} } }
        {% endif %}
    {% endfor %}
    grpc_routes: {% if not args['grpc-routes'] %}[]{% endif %}
    {% for route in args['grpc-routes'] %}
      - name: {{ route.name }}
        listener: {port: {{ route.port }}, protocol: GRPC}
        backends: [{service: {{ route.service or app_name }}, port: {{ route.port }}, weight: null}]
        hostnames: null
        matches: [{headers: null, method: {service: {{ route['grpc-service'] }}, method: null} }]
        filters: null
    {% endfor %}
gives: {host: string, tls: boolean}
read: |
  host: {{ remote.data.external_host or none }}
  tls: {{ remote.data.tls_enabled == "True" if remote.data.tls_enabled else none }}
example:
  app-data: {external_host: gateway.example, tls_enabled: "False"}
