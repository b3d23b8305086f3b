summary: Reads the routes that an application wants on a gateway, and tells it the gateway's address
interface: istio_ingress_route
role: provides
arguments:
  host: {about: "The gateway's outside address. Without one, nothing is published", default: null}
  tls: {about: Whether its listeners speak TLS, default: false}
publish: |
  external_host: {{ args.host or none }}
  tls_enabled: {{ ("True" if args.tls else "False") if args.host else none }}
# A route has name, listener (a port), hostnames, matches, filters and backends.
# Filters and backends have the Gateway API's form.
gives: {model: string, listeners: list, routes: list, grpc-routes: list}
read: |
  {% if remote.data.config %}
  {% set sent = remote.data.config | fromjson %}
  {% if sent is not mapping or sent.model is not string %}{{ fail("its routes name no model") }}{% endif %}
  model: {{ sent.model }}
  listeners: [
  {% for listener in sent.listeners or [] %}
    {% if listener.protocol not in ["HTTP", "GRPC"] %}{{ fail("a listener is neither HTTP nor GRPC") }}{% endif %}
    {port: {{ listener.port | int }}, protocol: {{ listener.protocol }} },
  {% endfor %}
    ]
  {% for field, key in [["routes", "http_routes"], ["grpc-routes", "grpc_routes"]] %}
  {{ field }}: [
    {% for route in sent[key] or [] %}
    {
      name: {{ route.name if route.name is string else fail("a route has no name") }},
      listener: {{ route.listener.port | int }},
      hostnames: {{ route.hostnames or [] }},
      matches: {{ (route.matches or []) | without_nulls }},
      filters: {{ (route.filters or []) | without_nulls }},
      backends: [
      {% for backend in route.backends %}
        {{ {"name": backend.service, "namespace": sent.model, "port": backend.port | int, "weight": backend.weight or none} | without_nulls }},
      {% endfor %}
      ]
    },
    {% endfor %}
    ]
  {% endfor %}
  {% endif %}
example:
  app-data:
    config: >-
      {"model": "shop", "listeners": [{"port": 80, "protocol": "HTTP"}], "grpc_routes": [],
      "http_routes": [{"name": "web", "listener": {"port": 80, "protocol": "HTTP"}, "hostnames": null,
      "backends": [{"service": "web", "port": 8080, "weight": null}],
      "matches": [{"headers": null, "path": {"type": "PathPrefix", "value": "/shop"}, "method": null}],
      "filters": [{"type": "URLRewrite",
      "urlRewrite": {"hostname": null, "path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}}]}]}
