# Deploys the controller, has it run a notebook, changes its settings and removes it.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      present: [CustomResourceDefinition/notebooks.kubeflow.org, ServiceAccount/notebook-controller-workload]
      objects:
        Deployment/notebook-controller-workload: {metadata: {generation: 1}}

  - operate
  - apply: {file: parents/lab.yaml}
  - expect:
      present: [StatefulSet/lab, Service/lab]
      objects: {Notebook/lab: {status: {readyReplicas: 1}}}
      within: 30s
  - patch: {object: Notebook/lab, merge: {metadata: {annotations: {kubeflow-resource-stopped: now}}}}
  - expect: {objects: {StatefulSet/lab: {spec: {replicas: 0}}}}
  - delete: Notebook/lab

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
      absent:
        - Deployment/notebook-controller-workload
        - ClusterRole/$MODEL-notebook-controller-workload
        - Lease/kubecharm.notebook-controller
