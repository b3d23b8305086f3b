# An air-gapped site moves the image and places the pod, then takes both back.
model: kubeflow
steps:
  - deploy:
      trust: true
      config:
        image-registry: mirror.example:5000
        patches: |
          kind: Deployment
          metadata: {name: training-operator}
          spec:
            replicas: 2
            template:
              spec:
                nodeSelector: {pool: system}
                tolerations: [{key: dedicated, operator: Exists}]
                containers:
                  - name: training-operator
                    resources: {limits: {memory: 1Gi}}
  - expect:
      status: active
      objects:
        Deployment/training-operator:
          spec:
            replicas: 2
            template:
              spec:
                nodeSelector: {pool: system}
                tolerations: [{key: dedicated}]
                containers:
                  - image: mirror.example:5000/charmedkubeflow/training-operator:1.9.3-9e9ea13
                    command: [/manager]
                    resources: {limits: {memory: 1Gi}}

  - config: {patches: "{kind: Deployment, metadata: {name: training-operater}}"}
  - expect: {status: blocked, message: has no Deployment/training-operater to patch, wrote: []}

  - config: {patches: null, image-registry: null}
  - expect:
      status: active
      objects:
        Deployment/training-operator:
          spec:
            replicas: 1
            template:
              spec:
                nodeSelector: null
                tolerations: null
                containers:
                  - image: docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13
                    resources: {limits: null}
