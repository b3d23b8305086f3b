# Looking, restarting, and a spell of maintenance by hand.
model: kubeflow
steps:
  - deploy: {trust: true}
  - action: list-resources
  - expect: {results: {total: "16", unhealthy: "0", drifted: "0"}}
  - action: list-images
  - expect: {results: {images: "docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13\n"}}
  - action: {name: diff, params: {config: "image-registry: mirror.example"}}
  - expect: {results: {changed: "1"}, wrote: []}

  - action: restart
  - update-status
  - expect: {status: active, objects: {Deployment/training-operator: {metadata: {generation: 2}}}}

  - action: pause
  - patch: {object: Deployment/training-operator, merge: {spec: {replicas: 0}}}
  - replace-pod
  - expect: {status: maintenance, message: Paused, wrote: []}
  - action: list-resources
  - expect: {results: {drifted: "1"}}
  - action: resume
  - expect: {status: active, objects: {Deployment/training-operator: {spec: {replicas: 1}}}}

  - action: reconcile
  - expect: {status: active, results: {changed: "0"}}
