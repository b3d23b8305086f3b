# The real operator runs a job, which outlives it.
model: kubeflow
steps:
  - deploy: {trust: true}
  - expect: {status: active, app-status: active}
  - apply: {file: checks/juju/scenarios/jobs/pytorch.yaml}
  - expect:
      objects: {PyTorchJob/train: {status: {replicaStatuses: {Master: {succeeded: 1}}}}}
      within: 2m
  - config: {training-operator-image: "docker.io/kubeflow/training-operator:v1-3f15cb8"}
  - expect: {status: active, version: v1-3f15cb8}
  - remove
  - expect:
      present: [PyTorchJob/train, CustomResourceDefinition/pytorchjobs.kubeflow.org, Secret/kubecharm.training-operator]
      absent:
        - Deployment/training-operator
        - Secret/training-operator-webhook-cert
        - ClusterRole/training-operator
        - CustomResourceDefinition/tfjobs.kubeflow.org
        - ValidatingWebhookConfiguration/validator.training-operator.kubeflow.org
