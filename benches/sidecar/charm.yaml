# The benchmark adds templates/crds.yaml.j2. ../python-charm/sidecar.py does the same work.
name: sidecar
summary: A sidecar charm with CRDs and five relations
description: The work of the benchmark of a whole model.

containers: {server: {resource: oci-image}}
resources: {oci-image: {type: oci-image, upstream-source: "registry.example/server:1"}}
provides:
  api: {interface: k8s-service}
  metrics: {interface: prometheus_scrape}
requires:
  upstream: {interface: k8s-service, limit: 1}
  database: {interface: postgresql_client, limit: 1}
  logging: {interface: loki_push_api}

# The Python charm renders the same templates.
autoescape: false
ports: [config.port]
relations:
  api: {use: k8s-service-info-provider, with: {port: config.port}}
  metrics: {use: prometheus, with: {ports: [config.port]}}
  upstream: {use: k8s-service-info}
  database: {use: postgresql, with: {database: app_name}}
  logging: {use: loki}
computed:
  upstream: relations.upstream | selectattr("ready") | map(attribute="data") | first | default(none)
  database: relations.database | selectattr("ready") | map(attribute="data") | first | default(none)

steps:
  - {name: api, templates: [crds.yaml.j2, access.yaml.j2]}
  - name: server
    containers:
      server:
        layer: layer.yaml.j2
        files:
          /etc/server/config.yaml: {template: config.yaml.j2}
