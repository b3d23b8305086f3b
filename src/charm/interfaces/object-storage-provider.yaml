summary: Tells of an object store's address and keys
interface: object-storage
role: provides
serialized: [v1]
arguments:
  port: {about: The Service's port}
  access-key: {about: The user's name}
  secret-key: {about: The user's password, secret: true}
  secure: {about: Whether it speaks TLS, default: false}
  service: {about: By default Juju's own, default: null}
publish: |
  access-key: {{ args['access-key'] }}
  namespace: {{ namespace }}
  port: {{ args.port | int }}
  secret-key: {{ args['secret-key'] }}
  secure: {{ true if args.secure else false }}
  service: {{ args.service or app_name }}
example:
  app-data: {_supported_versions: "- v1\n"}
