# yaml-language-server: $schema=charm.schema.json
name: $NAME
summary: Runs a web server
description: Runs a web server behind a Service. Needs `--trust`.
assumes: [k8s-api]

validate:
  image: {required: true, format: image}
  replicas: {range: {min: 0}}

computed:
  # Juju takes the application's own name for its StatefulSet and Service.
  workload: app_name ~ "-workload"

workload-version: (config.image | image_ref).tag

steps:
  - name: workload
    templates: [workload.yaml.j2]
