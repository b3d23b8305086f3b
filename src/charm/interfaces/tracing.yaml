summary: Asks for endpoints to which traces can be sent
interface: tracing
role: requires
arguments:
  protocols: {about: "Such as otlp_http, otlp_grpc or zipkin", default: [otlp_http]}
publish: |
  receivers: {{ args.protocols }}
gives: {urls: map}
read: |
  {% set offered = {} %}
  {% for receiver in remote.data.receivers | default("") | fromjson or [] %}
  {% set _ = offered.update({receiver.protocol.name | string: receiver.url if receiver.url is string else fail("a URL is not text")}) %}
  {% endfor %}
  {% if offered and not args.protocols | default([]) | reject("in", offered) | list %}
  urls: {{ offered }}
  {% endif %}
example:
  app-data:
    receivers: >-
      [{"protocol": {"name": "otlp_http", "type": "http"}, "url": "http://tempo.example:4318"},
      {"protocol": {"name": "otlp_grpc", "type": "grpc"}, "url": "tempo.example:4317"},
      {"protocol": {"name": "zipkin", "type": "http"}, "url": "http://tempo.example:9411"},
      {"protocol": {"name": "jaeger_grpc", "type": "grpc"}, "url": "tempo.example:14250"},
      {"protocol": {"name": "jaeger_thrift_http", "type": "http"}, "url": "http://tempo.example:14268"}]
