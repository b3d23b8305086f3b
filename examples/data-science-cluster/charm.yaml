name: data-science-cluster
summary: Switches the components of a data science platform on and off
description: |
  The DataScienceCluster controller as data. `steps` deploy the controller,
  and `controllers` is what it does for each DataScienceCluster, and for a
  request to uninstall.
assumes: [k8s-api]

overrides: [image-registry, patches]

bundle:
  workbenches: ../notebook-controller
  training-operator: ../..

validate:
  image: {required: true, format: image}
  components-folder: {required: true}
  removal-policy: {choices: [keep-data, delete-all, keep-all]}

context:
  # `key` is under `spec.components`. `name` is in the status, the label and the folder's name.
  catalogue:
    - {key: dashboard, name: dashboard}
    - {key: workbenches, name: workbenches}
    - {key: modelmeshserving, name: model-mesh}
    - {key: datasciencepipelines, name: data-science-pipelines-operator}
    - {key: kserve, name: kserve}
    - {key: codeflare, name: codeflare}
    - {key: ray, name: ray}
    - {key: trustyai, name: trustyai}
    - {key: trainingoperator, name: training-operator}

computed:
  component_config: config['component-config'] | fromyaml or {}
  settings: >-
    {'components-folder': config['components-folder'], 'component-config': config['component-config'],
     'allow-uninstall': config['allow-uninstall'], 'removal-policy': config['removal-policy']}

steps:
  - {name: definitions, templates: [crds.yaml.j2]}
  - name: controller
    checks:
      - that: >-
          component_config is mapping and not component_config.values() | reject('mapping') | list
          and not component_config | reject('in', catalogue | map(attribute='name') | list) | list
        message: >-
          'option `component-config` must give a map of options for any of '
          ~ catalogue | map(attribute='name') | join(', ')
    templates: [controller.yaml.j2]

controllers:
  - name: data-science-cluster
    watch: {api-version: datasciencecluster.opendatahub.io/v1, kind: DataScienceCluster}
    children:
      - {api-version: v1, kind: Namespace}

    steps:
      - name: prerequisites
        lookups:
          instances: {api-version: datasciencecluster.opendatahub.io/v1, kind: DataScienceCluster}
          initializations:
            api-version: dscinitialization.opendatahub.io/v1
            kind: DSCInitialization
            stand-in: [{metadata: {name: default}}]
        computed:
          # Creation times are in whole seconds. In a tie, the one that is at work stays so.
          at_work: lookups.instances | selectattr('status') | selectattr('status.installedComponents') | list
          oldest: (at_work + lookups.instances + [parent]) | sort(attribute='metadata.creationTimestamp') | first
        checks:
          - that: oldest.metadata.name == parent.metadata.name
            reason: DuplicateDataScienceCluster
            message: "'only the oldest DataScienceCluster counts, which is ' ~ oldest.metadata.name ~ '; delete this one'"
            retry: true
          - that: lookups.initializations
            reason: ReconcileFailed
            message: "'there is no DSCInitialization; create one'"
          - that: lookups.initializations | length == 1
            reason: DuplicateDSCInitialization
            message: >-
              'there is more than one DSCInitialization; keep only one of '
              ~ lookups.initializations | map(attribute='metadata.name') | join(', ')
            retry: true

      - name: namespace
        lookups:
          namespaces: {api-version: v1, kind: Namespace}
        computed:
          applications_namespace: (lookups.initializations[0].spec or {}).applicationsNamespace or 'opendatahub'
        templates: [cluster/namespaces.yaml.j2]

    components: cluster/components.yaml.j2
    finalizer: {name: datasciencecluster.opendatahub.io/finalizer}
    retry: 30s

    status:
      template: cluster/status.yaml.j2
      timestamps: [lastHeartbeatTime, lastTransitionTime]

    events:
      - when: problem and problem.lookup == 'initializations'
        warning: true
        reason: DSCInitializationReconcileError
        message: problem.message
      - when: components.values() | selectattr('state', 'eq', 'failed') | list
        warning: true
        reason: DataScienceClusterReconcileError
        message: "'cluster/failures.yaml.j2' | documents | join('; ')"
      - when: components.values() | selectattr('state', 'eq', 'failed') | list
        reason: DataScienceClusterComponentFailures
        message: >-
          'these components failed, and are tried again every 30 seconds: '
          ~ components | items | selectattr('1.state', 'eq', 'failed') | map('first') | join(', ')
      - when: not problem and not components.values() | rejectattr('state', 'in', ['ready', 'removed']) | list
        reason: DataScienceClusterCreationSuccessful
        message: "'every managed component is healthy'"

  - name: data-science-uninstall
    watch:
      api-version: v1
      kind: ConfigMap
      namespace: namespace
      selector: api.openshift.com/addon-managed-odh-delete=true
      when: config['allow-uninstall']

    steps:
      - name: inventory
        lookups:
          instances: {api-version: datasciencecluster.opendatahub.io/v1, kind: DataScienceCluster}
          kfdefs: {api-version: kfdef.apps.kubeflow.org/v1, kind: KfDef, namespace: "'*'"}
          initializations: {api-version: dscinitialization.opendatahub.io/v1, kind: DSCInitialization}
          generated: {api-version: v1, kind: Namespace, selector: "'opendatahub.io/generated-namespace=true'"}
          versions: {api-version: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion}
        computed:
          own_versions: "'uninstall/versions.yaml.j2' | documents"
          cleared_at: (parent.metadata.annotations or {})['opendatahub.io/cleared-at'] | default('') | timestamp(now)
          # Both times are rounded down, so only more than 10 is sure to be 10 seconds.
          has_paused: now - cleared_at > 10

    deletions:
      - {objects: lookups.kfdefs, when: not lookups.instances}
      - {objects: lookups.initializations}
      - {objects: lookups.generated}
      - {objects: own_versions, when: has_paused}

    # The pause is recorded on the request, so that a restart neither skips nor repeats it.
    annotate:
      - when: not has_paused or lookups.instances
        set:
          opendatahub.io/cleared-at: >-
            none if lookups.instances or objects | selectattr('outcome', 'eq', 'left') | list else cleared_at | rfc3339
    requeue-after: none if has_paused or lookups.instances else cleared_at + 11 - now
    retry: 30s
