name: noticeboard
summary: Serves a folder of notices with nginx
description: |
  An example of a sidecar charm. Its server runs in Juju's own pod, and keeps the
  notices on a volume. A new configuration is checked before the server reloads it.
assumes: [k8s-api, juju >= 3.6]

containers:
  server:
    resource: oci-image
    mounts: [{storage: data, location: /var/lib/noticeboard}]
resources:
  oci-image: {type: oci-image, upstream-source: "nginx:1.27"}
storage:
  data: {type: filesystem, minimum-size: 1G}

validate:
  port: {range: {min: 1, max: 38000}}
  removal-policy: {choices: [keep-data, delete-all, keep-all]}

context:
  tls_port: 8443
ports: [config.port, tls_port]
workload-version: ran.version.output | trim | split("/") | last

generated:
  tls: {certificate: {service: app_name}}

steps:
  - name: server
    containers:
      server:
        layer: layer.yaml.j2
        commands: commands.yaml.j2
        limits: {memory: config.memory}
        files:
          /etc/noticeboard/nginx.conf: {template: nginx.conf.j2, signal: HUP}
          /etc/noticeboard/tls.crt: {content: generated.tls.crt, signal: HUP}
          /etc/noticeboard/tls.key: {content: generated.tls.key, mode: "0600", signal: HUP}
          /etc/noticeboard/migrate.sh: {template: migrate.sh, restart: false}
          /usr/share/noticeboard/banner.txt: {content: config.banner, restart: false}

actions:
  list-notices:
    steps:
      - name: list
        exec: {container: "'server'", command: ["'ls'", "'/var/lib/noticeboard/notices'"]}
    results: {notices: ran.list.stdout}
