# The Training Operator from deployment to removal: `kubecharm try` plays this.
model: kubeflow
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      version: 1.9.3-9e9ea13
      present: [CustomResourceDefinition/tfjobs.kubeflow.org]
      objects:
        Deployment/training-operator: {status: {readyReplicas: 1}}

  - config: {training-operator-image: "docker.io/kubeflow/training-operator:v1-3f15cb8"}
  - expect:
      status: active
      version: v1-3f15cb8
      wrote: [Deployment/training-operator, Secret/kubecharm.training-operator]

  - refresh
  - expect:
      status: active
      wrote: []
      same-uid: [Deployment/training-operator]

  - remove
  - expect:
      absent:
        - Deployment/training-operator
        - ClusterRole/kubeflow-training-edit
        - CustomResourceDefinition/tfjobs.kubeflow.org
        - Secret/kubecharm.training-operator
