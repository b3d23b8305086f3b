summary: Gives applications the labels that join a mesh, and reads whom each lets in
interface: service_mesh
role: provides
encoding: json
arguments:
  labels: {about: "A map for their pods and Services. It is empty if the whole model is on the mesh", default: {}}
  type: {about: The kind of mesh, default: istio}
publish: |
  labels: {{ args.labels }}
  mesh_type: {{ args.type }}
# A policy has source-app, source-model, model, app, service, selector, to and endpoints.
# An endpoint has the lists hosts, ports, methods and paths, where an empty one sets no limit.
gives: {policies: list}
read: |
  {% if remote.data.policies %}
  {% set sent = remote.data.policies | fromjson or [] %}
  {% if sent is string or sent is mapping or sent is not iterable %}{{ fail("its policies are not a list") }}{% endif %}
  policies: [
  {% for policy in sent %}
    {% set which = "policy " ~ loop.index %}
    {% for key in ["source_app_name", "source_namespace", "target_namespace"] if policy is not mapping or policy[key] is not string %}
      {{ fail(which ~ " needs text under `" ~ key ~ "`") }}
    {% endfor %}
    {% set to = policy.target_type or "app" %}
    {% if to not in ["app", "unit"] %}{{ fail(which ~ " is for neither an app nor a unit") }}{% endif %}
    {% if to == "app" and (policy.target_selector_labels or not (policy.target_app_name or policy.target_service)) %}
      {{ fail(which ~ " is for an app, so it must name one or a Service, and have no selector") }}
    {% endif %}
    {% if to == "unit" and (policy.target_service or (policy.target_app_name and policy.target_selector_labels)) %}
      {{ fail(which ~ " is for a unit, so it takes an app or a selector, and no Service") }}
    {% endif %}
    {
      source-app: {{ policy.source_app_name }},
      source-model: {{ policy.source_namespace }},
      model: {{ policy.target_namespace }},
      app: {{ policy.target_app_name or "" }},
      service: {{ policy.target_service or "" }},
      selector: {{ policy.target_selector_labels or {} }},
      to: {{ to }},
      endpoints: [
      {% for endpoint in policy.endpoints or [] %}
        {
          hosts: {{ endpoint.hosts or [] }},
          ports: {{ (endpoint.ports or []) | map("int") | list }},
          methods: {{ endpoint.methods or [] }},
          paths: {{ endpoint.paths or [] }}
        },
      {% endfor %}
      ]
    },
  {% endfor %}
    ]
  {% endif %}
example:
  app-data:
    policies: >-
      [{"source_namespace": "shop", "source_app_name": "web", "target_namespace": "shop", "target_app_name": "api",
      "target_selector_labels": null, "target_service": null, "target_type": "app",
      "endpoints": [{"hosts": null, "ports": [8080], "methods": ["GET"], "paths": null}]}]
