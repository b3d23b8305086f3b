name: jupyter-controller
summary: A controller of notebooks
description: Runs the notebook controller, behind Istio's own gateway or the Gateway API.
charm-user: non-root
containers: {jupyter-controller: {resource: oci-image, uid: 584792, gid: 584792}}
resources: {oci-image: {type: oci-image, upstream-source: example.com/notebook-controller}}
provides:
  metrics-endpoint: {interface: prometheus_scrape}
  grafana-dashboard: {interface: grafana_dashboard}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  gateway-metadata: {interface: gateway_metadata, limit: 1}
  logging: {interface: loki_push_api, optional: true}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

previous-managers: [lightkube]
computed:
  gateway: relations['gateway-metadata'] | selectattr("ready") | map(attribute="data") | list
ports: [8080]

relations:
  gateway-metadata: {use: gateway-metadata}
  logging: {use: loki}
  metrics-endpoint: {use: prometheus, with: {ports: [8080], alert-rules: "'alerts'"}}
  grafana-dashboard: {use: grafana-dashboard, with: {dashboards: "'dashboards'"}}
  service-mesh:
    use: service-mesh
    with: {policies: [{from: "relations['metrics-endpoint']", to: "'unit'"}]}

steps:
  - {name: api, templates: [crds.yaml.j2, auth_manifests.yaml.j2]}
  - {name: controller, containers: {jupyter-controller: {layer: layer.yaml.j2, run-on: leader}}}
