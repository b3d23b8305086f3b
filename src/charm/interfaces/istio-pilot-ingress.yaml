summary: Has istio-pilot route a path to a Service in its own model
interface: ingress
role: requires
serialized: [v1]
arguments:
  port: {about: The Service's port}
  prefix: {about: The path to route}
  rewrite: {about: What replaces that path, default: null}
  service: {about: By default Juju's own, default: null}
publish: |
  port: {{ args.port | int }}
  prefix: {{ args.prefix }}
  rewrite: {{ args.rewrite }}
  service: {{ args.service or app_name }}
example:
  app-data: {_supported_versions: "- v1\n- v2\n"}
