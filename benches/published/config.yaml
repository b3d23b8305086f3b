options:
  training-operator-image:
    type: string
    default: docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13
