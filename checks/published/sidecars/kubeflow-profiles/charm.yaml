name: kubeflow-profiles
summary: Gives each user a namespace
description: Runs the profile controller, and the service that manages access to profiles.
charm-user: non-root
containers:
  kubeflow-profiles: {resource: profile-image, uid: 584792, gid: 584792}
  kubeflow-kfam: {resource: kfam-image, uid: 584792, gid: 584792}
resources:
  profile-image: {type: oci-image, upstream-source: example.com/profile-controller}
  kfam-image: {type: oci-image, upstream-source: example.com/kfam}
provides:
  kubeflow-profiles: {interface: k8s-service}
  metrics-endpoint: {interface: prometheus_scrape}
  profiles-backup-config: {interface: velero_backup_config}
  user-workloads-backup-config: {interface: velero_backup_config}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  logging: {interface: loki_push_api, optional: true}
  ingress: {interface: ingress, limit: 1, optional: true}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

previous-managers: [lightkube]
validate:
  security-policy: {choices: [privileged, baseline, restricted]}
  service-mesh-mode: {choices: [istio-sidecar, istio-ambient]}
computed:
  accounts: ("cluster.local/ns/" ~ namespace ~ "/sa/")
  gateway: ("cluster.local/ns/" ~ config['istio-gateway-namespace'] ~ "/sa/" ~ config['istio-gateway-service-account'])
ports: ["config['manager-port']", {port: config.port, target: 8081}]

relations:
  kubeflow-profiles: {use: k8s-service-provider, with: {port: config.port}}
  logging: {use: loki}
  metrics-endpoint: {use: prometheus, with: {ports: [8080, 8081], alert-rules: "'alerts'"}}
  profiles-backup-config: {use: velero-backup, with: {include-resources: "['profiles.kubeflow.org']"}}
  user-workloads-backup-config:
    use: velero-backup
    with:
      include-namespaces: lookups.profiles | map(attribute="metadata.name") | list
      exclude-resources: ("not-backed-up.yaml" | documents | first)
  service-mesh:
    use: service-mesh
    with:
      policies:
        - from: relations['kubeflow-profiles']
        - {from: "relations['metrics-endpoint']", to: "'unit'"}

steps:
  - {name: api, templates: [crds.yaml.j2]}
  - name: servers
    containers:
      kubeflow-profiles:
        layer: profiles.yaml.j2
        files: {/etc/profile-controller/namespace-labels.yaml: {template: labels.yaml.j2}}
      kubeflow-kfam: {layer: kfam.yaml.j2}
  - name: namespaces
    lookups:
      profiles: {api-version: v1, kind: Namespace, selector: "'app.kubernetes.io/part-of=kubeflow-profile'"}
    label:
      - {objects: lookups.profiles, set: {pod-security.kubernetes.io/enforce: "config['security-policy']"}}
