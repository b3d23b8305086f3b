# Deploys the controller, changes its image and removes it.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      present:
        - CustomResourceDefinition/seldonruntimes.mlops.seldon.io
        - CustomResourceDefinition/seldonconfigs.mlops.seldon.io
        - ServiceAccount/seldon-runtime-workload

  - config: {image: "registry.example/seldon-runtime:2"}
  - expect: {status: active, objects: {Deployment/seldon-runtime-workload: {metadata: {generation: 2}}}}

  - remove
  - expect:
      absent: [Deployment/seldon-runtime-workload, ClusterRole/$MODEL-seldon-runtime-workload]
