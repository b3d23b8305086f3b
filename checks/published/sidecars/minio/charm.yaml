name: minio
summary: An object store
description: Runs MinIO on a volume, or as a gateway to another store.
charm-user: non-root
containers:
  minio: {resource: oci-image, uid: 584792, gid: 584792, mounts: [{storage: minio-data, location: /data}]}
resources: {oci-image: {type: oci-image, upstream-source: example.com/minio}}
storage: {minio-data: {type: filesystem, minimum-size: 10G}}
provides:
  object-storage: {interface: object-storage}
  metrics-endpoint: {interface: prometheus_scrape}
  grafana-dashboard: {interface: grafana_dashboard}
  velero-backup-config: {interface: velero_backup_config}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

previous-managers: ["{{ app_name }}-{{ namespace }}"]
validate:
  mode: {choices: [server, gateway]}
generated:
  root: {password: {length: 30, initial: "juju.published['object-storage']['secret-key']"}}
computed:
  password: config['secret-key'] or generated.root
  has_tls: config['ssl-key'] != "" and config['ssl-cert'] != ""
ports: [config.port, "config['console-port']"]

relations:
  object-storage:
    use: object-storage-provider
    with: {port: config.port, access-key: "config['access-key']", secret-key: password, secure: has_tls}
  metrics-endpoint:
    use: prometheus
    with:
      ports: [config.port]
      path: "'/minio/v2/metrics/cluster'"
      job: "'minio_metrics'"
      interval: "'30s'"
      alert-rules: "'alerts'"
  grafana-dashboard: {use: grafana-dashboard, with: {dashboards: "'dashboards'"}}
  velero-backup-config:
    use: velero-backup
    with:
      include-namespaces: [namespace]
      include-resources: "['persistentvolumeclaims', 'persistentvolumes']"
      label-selector: {app.kubernetes.io/name: app_name}
  service-mesh: {use: service-mesh}

steps:
  - {name: mesh, when: "relations['service-mesh']", templates: [allow-all.yaml.j2]}
  - name: server
    containers:
      minio:
        layer: layer.yaml.j2
        files:
          /minio/.minio/certs/private.key: {content: "config['ssl-key'] if has_tls", mode: "0600"}
          /minio/.minio/certs/public.crt: {content: "config['ssl-cert'] if has_tls"}
          /minio/.minio/certs/CAs/root.cert: {content: "config['ssl-ca']"}
