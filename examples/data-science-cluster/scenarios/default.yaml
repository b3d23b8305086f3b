# Deploys the controller, has it serve a DataScienceCluster, changes its settings and removes it.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      present:
        - CustomResourceDefinition/datascienceclusters.datasciencecluster.opendatahub.io
        - CustomResourceDefinition/dscinitializations.dscinitialization.opendatahub.io
      objects:
        Deployment/data-science-cluster-workload: {metadata: {generation: 1}}

  - operate
  - apply: {file: parents/default.yaml}
  - expect: {objects: {DataScienceCluster.datasciencecluster.opendatahub.io/default: {status: {phase: Error}}}}
  - apply:
      apiVersion: dscinitialization.opendatahub.io/v1
      kind: DSCInitialization
      metadata: {name: default}
      spec: {applicationsNamespace: $MODEL}
  - expect:
      objects: {DataScienceCluster.datasciencecluster.opendatahub.io/default: {status: {phase: Ready}}}
      within: 30s
  - delete: DataScienceCluster.datasciencecluster.opendatahub.io/default
  - expect: {absent: [DataScienceCluster.datasciencecluster.opendatahub.io/default]}
  - delete: DSCInitialization.dscinitialization.opendatahub.io/default

  - config: {allow-uninstall: true, component-config: "workbenches: {enable-culling: true}"}
  - expect:
      status: active
      objects:
        Deployment/data-science-cluster-workload: {metadata: {generation: 2}}

  - config: {component-config: "workbench: {enable-culling: true}"}
  - expect: {status: blocked, message: option `component-config` must give a map of options, wrote: []}
  - config: {component-config: null}

  - remove
  - expect:
      absent: [Deployment/data-science-cluster-workload, ClusterRoleBinding/$MODEL-data-science-cluster-workload]
