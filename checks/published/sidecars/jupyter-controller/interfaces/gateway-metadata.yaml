summary: Reads which gateway leads into the mesh
interface: gateway_metadata
role: requires
gives: {gateway_name: string, namespace: string}
read: |
  {{ remote.data.metadata | default("") | fromjson }}
example:
  app-data: {metadata: '{"gateway_name": "gateway", "namespace": "mesh"}'}
