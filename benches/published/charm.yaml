# `benches/run --published` puts the Python charm's unmodified templates beside this file.
name: training-operator
summary: The published Training Operator templates
description: The benchmark's headline work.
context: {metrics_port: "8080", webhook_port: "443", webhook_target_port: "9443"}
computed:
  training_operator_image: config['training-operator-image']
autoescape: false
steps:
  - name: crds
    templates: [crds_manifests.yaml.j2]
  - name: workload
    templates:
      - rbac_manifests.yaml.j2
      - secret.yaml.j2
      - deployment.yaml.j2
      - validatingwebhookconfiguration.yaml.j2
      - service.yaml.j2
