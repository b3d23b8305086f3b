# Everything stays.
model: kubeflow
steps:
  - deploy:
      trust: true
      config:
        removal-policy: keep-all
        # The operator's own probe would take 20 seconds.
        patches: |
          kind: Deployment
          metadata: {name: training-operator}
          spec: {template: {spec: {containers: [{name: training-operator, readinessProbe: {initialDelaySeconds: 1, periodSeconds: 1}}]}}}
  - expect: {status: active}
  - apply: {file: checks/juju/scenarios/jobs/pytorch.yaml}
  - remove
  - expect:
      same-uid:
        - Deployment/training-operator
        - Secret/training-operator-webhook-cert
        - ValidatingWebhookConfiguration/validator.training-operator.kubeflow.org
        - CustomResourceDefinition/tfjobs.kubeflow.org
        - PyTorchJob/train
        - CustomResourceDefinition/pytorchjobs.kubeflow.org
        - Secret/kubecharm.training-operator
