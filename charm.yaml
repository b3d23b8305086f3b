name: training-operator
summary: Runs machine-learning training jobs on Kubernetes
description: |
  Deploys the Kubeflow Training Operator, which turns JAX, MPI, PaddlePaddle,
  PyTorch, TensorFlow and XGBoost jobs into pods and follows them to the end.
  Needs `--trust`.
base: ubuntu@24.04
charm-user: non-root
assumes: [k8s-api]

# The Python charm's endpoints: Juju refuses a refresh that drops a related one.
provides:
  metrics-endpoint: {interface: prometheus_scrape}
  grafana-dashboard: {interface: grafana_dashboard}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  dashboard-links: {interface: kubeflow_dashboard_links}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

relations:
  metrics-endpoint:
    use: prometheus
    with:
      targets: [workload ~ "." ~ namespace ~ ".svc:" ~ ports.metrics]
      alert-rules: "'alerts'"
  grafana-dashboard: {use: grafana-dashboard, with: {dashboards: "'dashboards'"}}
  dashboard-links: {use: dashboard-links, with: {links: links}}
  # The mesh is asked for no policies: mesh.yaml.j2 has the only one.
  service-mesh:
    publish: {policies: "[]"}
  require-cmr-mesh:
    publish:
      cmr_data: "{'app_name': app_name, 'juju_model_name': namespace}"

overrides: [images, image-registry, patches]
# The Python charm applies its AuthorizationPolicy under the second name.
previous-managers: [lightkube, "{{ app_name }}-{{ namespace }}"]

validate:
  training-operator-image: {format: image}
  removal-policy: {choices: [keep-data, delete-all, keep-all]}

context:
  links:
    - text: Kubeflow Training Operator Documentation
      link: https://www.kubeflow.org/docs/components/training/
      location: documentation
      desc: Documentation for Kubeflow Training Operator
  ports: {metrics: 8080, health: 8081, webhook: 9443}
  # `specs` is the field that lists a job's replicas, `scale` gives it the scale
  # subresource, and `webhook` says that the operator serves a validator for it.
  jobs:
    - {kind: JAXJob, plural: jaxjobs, specs: jaxReplicaSpecs, scale: true, webhook: true}
    - {kind: MPIJob, plural: mpijobs, specs: mpiReplicaSpecs, scale: false, webhook: false}
    - {kind: PaddleJob, plural: paddlejobs, specs: paddleReplicaSpecs, scale: true, webhook: true}
    - {kind: PyTorchJob, plural: pytorchjobs, specs: pytorchReplicaSpecs, scale: true, webhook: true}
    - {kind: TFJob, plural: tfjobs, specs: tfReplicaSpecs, scale: false, webhook: true}
    - {kind: XGBoostJob, plural: xgboostjobs, specs: xgbReplicaSpecs, scale: false, webhook: true}
  # Kubernetes' own ClusterRoles and those of user-roles.yaml.j2.
  taken_roles:
    - admin
    - cluster-admin
    - edit
    - view
    - kubeflow-training-admin
    - kubeflow-training-edit
    - kubeflow-training-view

computed:
  image: config['training-operator-image'] | trim or defaults['training-operator-image']
  # Juju takes the application's own name for its Service and ServiceAccount.
  workload: app_name ~ "-workload"
  cert_secret: app_name ~ "-webhook-cert"
  # A label's value has at most 63 characters and cannot end in a hyphen.
  control_plane: (namespace ~ "-" ~ app_name)[:63] | trim("-")
  # The Python charm's binding refers to a role named after the application, and
  # a roleRef is immutable. But never overwrite a role that means something else.
  role: workload if app_name in taken_roles else app_name

workload-version: >-
  (image | image_ref).tag
  or ((image | image_ref).digest or "").split(":")[-1][:12]
  or "latest"

steps:
  - name: crds
    templates: [crds.yaml.j2]
  - name: workload
    templates: [rbac.yaml.j2, user-roles.yaml.j2, deployment.yaml.j2, service.yaml.j2, webhook.yaml.j2]
  - name: mesh
    when: relations['service-mesh']
    templates: [mesh.yaml.j2]
