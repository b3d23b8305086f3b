summary: Reads a Service's name and port, in the serialized form
interface: k8s-service
role: requires
serialized: [v1]
gives: {name: string, port: integer}
read: |
  name: {{ remote.data['service-name'] or none }}
  port: {{ remote.data['service-port'] | int(false) if remote.data['service-port'] else none }}
example:
  app-data: {_supported_versions: "- v1\n", data: "service-name: api.example\nservice-port: '8888'\n"}
