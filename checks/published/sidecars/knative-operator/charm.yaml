name: knative-operator
summary: Installs Knative
description: Runs Knative's operator and its webhook, and a collector of metrics for whoever asks for one.
charm-user: non-root
containers:
  knative-operator: {resource: knative-operator-image, uid: 584792, gid: 584792}
  knative-operator-webhook: {resource: knative-operator-webhook-image, uid: 584792, gid: 584792}
resources:
  knative-operator-image: {type: oci-image, upstream-source: example.com/knative-operator}
  knative-operator-webhook-image: {type: oci-image, upstream-source: example.com/knative-webhook}
provides:
  otel-collector: {interface: otel-collector}
  metrics-endpoint: {interface: prometheus_scrape}
requires:
  logging: {interface: loki_push_api, optional: true}

previous-managers: ["{{ namespace }}"]
computed:
  name: app_name
  otel_collector_image: config['otel-collector-image']
ports: [9090]

relations:
  logging: {use: loki}
  otel-collector:
    publish:
      otel_collector_svc_namespace: namespace
      otel_collector_svc_name: "'otel-collector'"
      otel_collector_port: 55678
  metrics-endpoint:
    use: prometheus
    with:
      ports: [9090]
      targets: '[lookups.export.spec.clusterIP ~ ":8889"] if lookups.export and relations["otel-collector"]'
      alert-rules: "'alerts'"

autoescape: false
steps:
  - {name: api, templates: ["*_manifests.yaml.j2", service_account.yaml.j2]}
  - name: servers
    containers:
      knative-operator: {layer: operator.yaml.j2}
      knative-operator-webhook: {layer: webhook.yaml.j2}
  - {name: collector, when: "relations['otel-collector']", templates: [collector.yaml.j2]}
  - name: address
    lookups: {export: {api-version: v1, kind: Service, name: "'otel-export'"}}
