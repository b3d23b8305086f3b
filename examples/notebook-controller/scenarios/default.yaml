# Deploys the controller, changes its settings and removes it.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      present: [CustomResourceDefinition/notebooks.kubeflow.org, ServiceAccount/notebook-controller-workload]
      objects:
        Deployment/notebook-controller-workload: {metadata: {generation: 1}}

  - config: {enable-culling: true, cull-idle-time: 60}
  - expect:
      status: active
      objects:
        Deployment/notebook-controller-workload: {metadata: {generation: 2}}

  - config: {cull-idle-time: 0}
  - expect: {status: blocked, message: option `cull-idle-time` must be at least, wrote: []}
  - config: {cull-idle-time: null}

  - remove
  - expect:
      absent: [Deployment/notebook-controller-workload, ClusterRole/$MODEL-notebook-controller-workload]
