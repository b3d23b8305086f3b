name: admission-webhook
summary: Applies PodDefaults to new pods
description: Serves a mutating webhook on a certificate that it renews.
charm-user: non-root
containers: {admission-webhook: {resource: oci-image, uid: 584792, gid: 584792}}
resources: {oci-image: {type: oci-image, upstream-source: example.com/admission-webhook}}
provides:
  pod-defaults: {interface: pod-defaults}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  logging: {interface: loki_push_api, optional: true}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

previous-managers: [lightkube, "{{ app_name }}-{{ namespace }}"]
generated:
  tls: {certificate: {service: app_name, names: ["'127.0.0.1'"]}}
computed:
  port: config.port
  service_name: app_name
  ca_bundle: generated.tls.ca | b64encode
ports: [port]

relations:
  logging: {use: loki}
  service-mesh: {use: service-mesh}

autoescape: false
steps:
  - {name: api, templates: [crds.yaml.j2, auth_manifests.yaml.j2]}
  - {name: mesh, when: "relations['service-mesh']", templates: [allow-all.yaml.j2]}
  - name: server
    containers:
      admission-webhook:
        layer: layer.yaml.j2
        files:
          /etc/webhook/certs/cert.pem: {content: generated.tls.crt}
          /etc/webhook/certs/key.pem: {content: generated.tls.key, mode: "0600"}
  - {name: webhook, templates: [webhook_configuration.yaml.j2]}
