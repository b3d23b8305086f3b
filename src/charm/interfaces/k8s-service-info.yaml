summary: Reads a Service's name and port, in the plain form
interface: k8s-service
role: requires
gives: {name: string, port: integer}
read: |
  name: {{ remote.data.name or none }}
  port: {{ remote.data.port | int(false) if remote.data.port else none }}
example:
  app-data: {name: api, port: "8888"}
