name: argo-controller
summary: A workflow controller
description: Runs Argo's controller, which keeps its artifacts in MinIO or in S3.
charm-user: non-root
containers: {argo-controller: {resource: oci-image, uid: 584792, gid: 584792}}
resources: {oci-image: {type: oci-image, upstream-source: example.com/workflow-controller}}
provides:
  metrics-endpoint: {interface: prometheus_scrape}
  grafana-dashboard: {interface: grafana_dashboard}
requires:
  object-storage: {interface: object-storage, optional: true, limit: 1}
  s3-credentials: {interface: s3, optional: true, limit: 1}
  logging: {interface: loki_push_api, optional: true}

previous-managers: [lightkube]
context:
  argo_controller_configmap: argo-workflow-controller-configmap
  mlpipeline_minio_artifact_secret: mlpipeline-minio-artifact
computed:
  store: relations.store[0].data
  access_key: store['access-key'] | b64encode
  secret_key: store['secret-key'] | b64encode
  s3_minio_endpoint: store.endpoint
  s3_bucket: store.bucket or config.bucket
  s3_region: store.region or none
  key_format: config['key-format']
  kubelet_insecure: config['kubelet-insecure']
ports: [9090]

relations:
  object-storage: {use: object-storage, one-of: store}
  s3-credentials: {use: s3, one-of: store, with: {bucket: config.bucket}}
  logging: {use: loki}
  metrics-endpoint: {use: prometheus, with: {ports: [9090], alert-rules: "'alerts'"}}
  grafana-dashboard: {use: grafana-dashboard, with: {dashboards: "'dashboards'"}}

autoescape: false
steps:
  - {name: api, templates: [crds.yaml]}
  - name: controller
    templates: [minio_configmap.yaml.j2, mlpipeline_minio_artifact_secret.yaml.j2]
    containers: {argo-controller: {layer: layer.yaml.j2, run-on: leader}}
