summary: Tells of a Service's name and port, in the serialized form
interface: k8s-service
role: provides
serialized: [v1]
arguments:
  port: {about: The Service's port}
  name: {about: By default Juju's own Service, default: null}
publish: |
  service-name: {{ args.name or app_name }}
  service-port: {{ args.port | string }}
example:
  app-data: {_supported_versions: "- v1\n"}
