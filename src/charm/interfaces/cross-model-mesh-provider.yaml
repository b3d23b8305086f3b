summary: Learns the real names of applications in other models, which service-mesh then uses in its policies
interface: cross_model_mesh
role: provides
gives: {source-app: string, source-model: string}
read: |
  {% if remote.data.cmr_data %}
  {% set sent = remote.data.cmr_data | fromjson %}
  source-app: {{ sent.app_name }}
  source-model: {{ sent.juju_model_name }}
  {% endif %}
example:
  app-data: {cmr_data: '{"app_name": "prometheus", "juju_model_name": "cos"}'}
