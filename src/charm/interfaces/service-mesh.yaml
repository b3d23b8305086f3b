summary: Joins a mesh, and lets related applications in
interface: service_mesh
role: requires
arguments:
  policies:
    about: >-
      A list of maps. `from` is relations.ENDPOINT. `to` is app (the default) or unit. Each may limit
      `ports`, and for an app also `methods` and `paths`, or name a `service`
    default: []
publish: |
  policies: [
  {% for policy in args.policies %}
  {% if policy.to == "unit" and (policy.service or policy.methods or policy.paths) %}
    {{ fail("a policy to a unit can only limit `ports`") }}
  {% endif %}
  {% for source in policy['from'] %}
    {% set real = [] %}
    {% for others in relations.values() %}
    {% for other in others if other.app == source.app and other.data['source-model'] %}
    {% set _ = real.append(other.data) %}
    {% endfor %}
    {% endfor %}
    {
      source_namespace: {{ real[0]['source-model'] if real else juju.model }},
      source_app_name: {{ real[0]['source-app'] if real else source.app }},
      target_namespace: {{ juju.model }},
      target_app_name: {{ app_name }},
      target_selector_labels: null,
      target_service: {{ policy.service or none }},
      target_type: {{ policy.to or "app" }},
      endpoints: [
      {% if policy.ports or policy.methods or policy.paths %}
        {
          hosts: null,
          {% for key in ["ports", "methods", "paths"] %}
          {{ key }}: {{ ([policy[key]] if policy[key] is string or policy[key] is number else policy[key]) or none }},
          {% endfor %}
        }
      {% endif %}
      ]
    },
  {% endfor %}
  {% endfor %}
    ]
gives: {labels: map, type: string?}
read: |
  labels: {{ remote.data.labels | default("") | fromjson }}
  type: {{ remote.data.mesh_type | default("") | fromjson }}
pod-labels: |
  {{ relation.data.labels }}
example:
  app-data: {labels: '{"istio.io/dataplane-mode": "ambient"}', mesh_type: '"istio"'}
