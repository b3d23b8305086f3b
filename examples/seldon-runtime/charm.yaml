name: seldon-runtime
summary: Runs the components that a SeldonRuntime and its SeldonConfig describe
description: |
  Seldon Core's runtime controller as data. `steps` deploy the controller,
  and `controllers` is what it does for each SeldonRuntime.
assumes: [k8s-api]

overrides: [image-registry, patches]

validate:
  image: {required: true, format: image}

context:
  name_label: app.kubernetes.io/name
  # These describe the object that they are on, and would mislead on its children.
  not_inherited: >-
    meta\.helm\.sh/release-name(space)?|kubectl\.kubernetes\.io/last-applied-configuration|(kubecharm|deployment\.kubernetes\.io)[./].*
  # Each account, its role, and what that may read in the runtime's namespace. Servers use the last.
  accounts:
    - {name: seldon-scheduler, role: seldon-scheduler-role, reads: [configmaps, secrets]}
    - {name: hodometer, role: hodometer-role, reads: [secrets]}
    - {name: seldon-server, role: agent-role, reads: [configmaps, secrets]}
  condition_types:
    seldon-scheduler: SchedulerReady
    seldon-envoy: EnvoyReady
    seldon-dataflow-engine: DataflowEngineReady
    dataflow-engine: DataflowEngineReady
    seldon-modelgateway: ModelGatewayReady
    seldon-pipelinegateway: PipelineGatewayReady
    hodometer: HodometerReady

steps:
  - {name: definitions, templates: [crds.yaml.j2]}
  - {name: controller, templates: [controller.yaml.j2]}

controllers:
  - name: seldon-runtime
    watch: {api-version: mlops.seldon.io/v1alpha1, kind: SeldonRuntime}
    children:
      - {api-version: v1, kind: ServiceAccount}
      - {api-version: rbac.authorization.k8s.io/v1, kind: Role}
      - {api-version: rbac.authorization.k8s.io/v1, kind: RoleBinding}
      - {api-version: v1, kind: ConfigMap}
      - {api-version: v1, kind: Service}
      - {api-version: apps/v1, kind: StatefulSet}
      - {api-version: apps/v1, kind: Deployment}

    steps:
      - name: access
        lookups:
          source:
            api-version: mlops.seldon.io/v1alpha1
            kind: SeldonConfig
            namespace: namespace
            name: parent.spec.seldonConfig
            pin: parent.spec.disableAutoUpdate
            stand-in:
              metadata: {name: default}
              spec:
                components: [{name: seldon-scheduler, podSpec: {containers: [{name: main, image: scheduler}]}}]
        computed:
          source: "lookups.source or {'metadata': {}, 'spec': {}}"
          overrides: parent.spec.overrides or []
          disabled: overrides | selectattr('disable') | map(attribute='name') | list
          enabled: (source.spec.components or []) | rejectattr('name', 'in', disabled) | list
          inherited_settings: (source.spec.config or {}) | without_nulls
          own_settings: (parent.spec.config or {}) | without_nulls
          settings: inherited_settings | merge(own_settings)
        checks:
          - that: lookups.source
            reason: SeldonConfigNotFound
            message: >-
              'there is no SeldonConfig ' ~ parent.spec.seldonConfig ~ ' in the namespace ' ~ namespace
              ~ '; create it, or correct spec.seldonConfig'
        templates: [runtime/access.yaml.j2]
      - {name: settings, templates: [runtime/settings.yaml.j2]}
      # A load balancer may never get an address, and the components work without one.
      - {name: services, templates: [runtime/services.yaml.j2], wait: false}
      - {name: components, templates: [runtime/components.yaml.j2], wait: false}

    status: {template: runtime/status.yaml.j2}

    events:
      - when: >-
          lookups.source
          and objects | selectattr('step', 'eq', 'components') | selectattr('healthy') | list | length == enabled | length
        reason: RuntimeReady
        message: "'every component is ready'"
      - when: >-
          not lookups.source
          or objects | selectattr('step', 'eq', 'components') | selectattr('healthy') | list | length != enabled | length
        warning: true
        reason: SeldonRuntimeNotReady
        # Without the details of a rollout, each of which would be another event.
        message: problem.message if problem and problem.reason != 'Progressing' else 'not every component is ready'

    finalizer:
      name: seldon.runtime.finalizer
      steps:
        # A Server needs the scheduler to unload its models.
        - name: servers
          lookups:
            servers: {api-version: mlops.seldon.io/v1alpha1, kind: Server}
          wait-for: not lookups.servers
