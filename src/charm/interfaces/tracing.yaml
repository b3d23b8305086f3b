summary: Asks for endpoints to which traces can be sent
interface: tracing
role: requires
arguments:
  protocols: {about: "Such as otlp_http, otlp_grpc or zipkin", default: [otlp_http]}
publish: |
  receivers: {{ args.protocols }}
gives: {urls: map}
read: |
  {% for receiver in remote.data.receivers | default("") | fromjson or [] %}
  {% if loop.first %}urls:{% endif %}
    {{ receiver.protocol.name | string }}: {{ receiver.url if receiver.url is string else fail("a URL is not text") }}
  {% endfor %}
example:
  app-data:
    receivers: >-
      [{"protocol": {"name": "otlp_http", "type": "http"}, "url": "http://tempo.example:4318"},
      {"protocol": {"name": "otlp_grpc", "type": "grpc"}, "url": "tempo.example:4317"}]
