name: noticeboard
summary: A web application that shows a cluster's notices, and vets them as they are posted
description: |
  An example of a sidecar charm. Its server runs in Juju's own pod, keeps its
  data on a volume, and serves an admission webhook. Its image is a placeholder.
assumes: [k8s-api, juju >= 3.6]

containers:
  server:
    resource: oci-image
    mounts: [{storage: data, location: /var/lib/noticeboard}]
resources:
  oci-image: {type: oci-image, upstream-source: "registry.example/noticeboard:2.1"}
storage:
  data: {type: filesystem, minimum-size: 1G}
# Through it, the other units hear at once of a new password or certificate.
peers:
  units: {interface: noticeboard_peers}

validate:
  port: {range: {min: 1, max: 38000}}
  removal-policy: {choices: [keep-data, delete-all, keep-all]}

context:
  webhook_port: 8443
ports: [config.port, webhook_port]

generated:
  admin: {password: {length: 24}}
  tls: {certificate: {service: app_name}}

steps:
  - name: api
    templates: [notices.yaml]
  - name: server
    containers:
      server:
        layer: layer.yaml.j2
        files:
          /etc/noticeboard/config.yaml: {template: config.yaml.j2}
          /etc/noticeboard/banner.txt: {content: config.banner, restart: false}
          /etc/noticeboard/tls.crt: {content: generated.tls.crt}
          /etc/noticeboard/tls.key: {content: generated.tls.key, mode: "0600"}
  # Last, so that the API server never calls a webhook that cannot answer yet.
  - name: webhook
    templates: [webhook.yaml.j2]
