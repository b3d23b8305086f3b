# No hook is sure to run, and the webhook still goes, or it would refuse every job.
model: kubeflow
steps:
  - deploy:
      trust: true
      config:
        removal-policy: keep-data
        # The operator's own probe would take 20 seconds.
        patches: |
          kind: Deployment
          metadata: {name: training-operator}
          spec: {template: {spec: {containers: [{name: training-operator, readinessProbe: {initialDelaySeconds: 1, periodSeconds: 1}}]}}}
  - expect: {status: active}
  - apply: {file: checks/juju/scenarios/jobs/pytorch.yaml}
  - remove: {force: true}
  - destroy-model
  - expect:
      present: [CustomResourceDefinition/pytorchjobs.kubeflow.org]
      absent: [ValidatingWebhookConfiguration/validator.training-operator.kubeflow.org]
