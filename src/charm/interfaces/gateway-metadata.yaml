summary: Reads which gateway leads into the mesh
interface: gateway_metadata
role: requires
gives: {name: string, namespace: string, deployment: string?, service-account: string?}
read: |
  {% if remote.data.metadata %}
  {% set sent = remote.data.metadata | fromjson %}
  name: {{ sent.gateway_name }}
  namespace: {{ sent.namespace }}
  deployment: {{ sent.deployment_name or none }}
  service-account: {{ sent.service_account or none }}
  {% endif %}
example:
  app-data:
    metadata: '{"namespace": "mesh", "gateway_name": "gateway", "deployment_name": "gateway-istio", "service_account": "gateway-istio"}'
