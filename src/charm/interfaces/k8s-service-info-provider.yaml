summary: Tells of a Service's name and port, in the plain form
interface: k8s-service
role: provides
arguments:
  port: {about: The Service's port}
  name: {about: By default Juju's own Service, default: null}
publish: |
  name: {{ args.name or app_name }}
  port: {{ args.port | string }}
