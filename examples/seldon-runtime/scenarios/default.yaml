# Deploys the controller, has it serve a runtime, changes its image and removes it.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      present:
        - CustomResourceDefinition/seldonruntimes.mlops.seldon.io
        - CustomResourceDefinition/seldonconfigs.mlops.seldon.io
        - ServiceAccount/seldon-runtime-workload

  - operate
  - apply:
      apiVersion: mlops.seldon.io/v1alpha1
      kind: SeldonConfig
      metadata: {name: default}
      spec:
        components:
          - name: seldon-scheduler
            podSpec: {containers: [{name: main, image: "registry.example/scheduler:2"}]}
  - apply: {file: parents/runtime.yaml}
  - expect:
      present: [RoleBinding/agent-rolebinding]
      objects: {Deployment/seldon-scheduler: {status: {readyReplicas: 2}}}
      within: 30s
  - delete: SeldonRuntime/seldon
  - expect: {absent: [SeldonRuntime/seldon]}
  - delete: SeldonConfig/default

  - config: {image: "registry.example/seldon-runtime:2"}
  - expect: {status: active, objects: {Deployment/seldon-runtime-workload: {metadata: {generation: 2}}}}

  - remove
  - expect:
      absent: [Deployment/seldon-runtime-workload, ClusterRole/$MODEL-seldon-runtime-workload]
