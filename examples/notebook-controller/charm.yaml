name: notebook-controller
summary: Runs Kubeflow Notebooks, and stops the idle ones
description: |
  The Kubeflow Notebook controller as data. `steps` deploy the controller,
  and `controllers` is what it does for each Notebook.
assumes: [k8s-api]

overrides: [image-registry, patches]

validate:
  image: {required: true, format: image}
  istio-gateway: {required: true}
  istio-host: {required: true}
  cluster-domain: {required: true, pattern: "[a-z0-9.-]+"}
  cull-idle-time: {range: {min: 0.01}}
  idleness-check-period: {range: {min: 0.001}}

context:
  stop_key: kubeflow-resource-stopped
  activity_key: notebooks.kubeflow.org/last-activity
  rewrite_key: notebooks.kubeflow.org/http-rewrite-uri
  headers_key: notebooks.kubeflow.org/http-headers-request-set

steps:
  - {name: definition, templates: [crd.yaml.j2]}
  - {name: controller, templates: [controller.yaml.j2]}

controllers:
  - name: notebook
    watch: {api-version: kubeflow.org/v1, kind: Notebook}
    children:
      - {api-version: apps/v1, kind: StatefulSet}
      - {api-version: v1, kind: Service}
      - {api-version: networking.istio.io/v1alpha3, kind: VirtualService}

    steps:
      - name: server
        lookups:
          pods: {api-version: v1, kind: Pod, selector: "{'notebook-name': parent.metadata.name}"}
        computed:
          name: parent.metadata.name
          prefix: "'/notebook/' ~ parent.metadata.namespace ~ '/' ~ name"
          annotations: parent.metadata.annotations or {}
          pod_spec: ((parent.spec or {}).template or {}).spec or {}
          server: (pod_spec.containers or [{}])[0]
          is_stopped: stop_key in annotations
          pod: lookups.pods | selectattr('metadata.name', 'eq', name ~ '-0') | first | default(none)
          # By name, as a sidecar may come first in the pod's status.
          server_status: >-
            ((pod and pod.status and pod.status.containerStatuses or [])
             | selectattr('name', 'eq', server.name or '') | first | default({}))
          state: server_status.state or {}
        checks:
          # A Service takes no dot, and a StatefulSet puts its name and a hash into a label of 63 characters.
          - that: name is matching('[a-z]([-a-z0-9]{0,50}[a-z0-9])?')
            reason: InvalidName
            message: >-
              "a Notebook's name must start with a letter and be at most 52 lower-case letters, digits
              and hyphens; create it again under another name"
          - that: pod_spec.containers
            reason: InvalidSpec
            message: "'spec.template.spec.containers is empty; add the container of the notebook server'"
        templates: [notebook/server.yaml.j2]
        wait: false

      - name: route
        when: config['use-istio']
        computed:
          headers: annotations[headers_key] | default('') | fromjson(false)
          has_bad_headers: >-
            headers is not none and (headers is not mapping or headers.values() | reject('string') | list != [])
        templates: [notebook/route.yaml.j2]
        wait: false

      # The controller watches events only once a notebook ails.
      - name: warnings
        lookups:
          pod_warnings:
            when: pod and not is_stopped and not server_status.ready
            api-version: v1
            kind: Event
            about: name ~ '-0'
            fields: type=Warning,involvedObject.kind=Pod
          set_warnings:
            when: not pod and not is_stopped
            api-version: v1
            kind: Event
            about: name
            fields: type=Warning,involvedObject.kind=StatefulSet

      - name: activity
        computed:
          is_watched: config['enable-culling'] and not is_stopped and 'running' in state
          # A probe that failed, or gave something other than a list, is left out.
          replies: >-
            probes.values() | selectattr('body', 'sequence')
            | rejectattr('body', 'string') | rejectattr('body', 'mapping') | list
          checked_at: replies | map(attribute='at') | min if replies else 0
          kernels: probes.kernels.body if probes.kernels in replies else []
          terminals: probes.terminals.body if probes.terminals in replies else []
          is_busy: kernels | map(attribute='execution_state', default='') | reject('eq', 'idle') | list
          # Whatever has an unreadable time counts as active now.
          times: (kernels + terminals) | map(attribute='last_activity', default='') | map('timestamp', checked_at) | list
          reported: checked_at if is_busy else times | max | default(0)
          # The clock starts when the server does, so one that was resumed or slow to start has the whole idle time.
          recorded: annotations[activity_key] | default('') | timestamp(now)
          last_activity: "[recorded, [reported, checked_at] | min] | max"
          is_idle: is_watched and replies | length == 2 and checked_at - last_activity > config['cull-idle-time'] * 60

    # Without `no_track_activity`, Jupyter takes the probe itself for activity.
    probes:
      kernels:
        when: is_watched
        service: name
        port: 80
        path: prefix ~ '/api/kernels?no_track_activity=1'
        every: config['idleness-check-period'] * 60
      terminals:
        when: is_watched
        service: name
        port: 80
        path: prefix ~ '/api/terminals?no_track_activity=1'
        every: config['idleness-check-period'] * 60

    annotate:
      - when: is_idle
        set: {kubeflow-resource-stopped: now | rfc3339}
      - when: is_watched or activity_key in annotations
        set: {notebooks.kubeflow.org/last-activity: last_activity | rfc3339 if is_watched and not is_idle else none}

    status:
      template: notebook/status.yaml.j2
      history: 10
      timestamps: [lastProbeTime, lastTransitionTime]

    events:
      - when: stop_key in annotated
        reason: Culled
        message: "'stopped, as it has been idle since ' ~ last_activity | rfc3339"
      - when: config['use-istio'] and has_bad_headers
        warning: true
        reason: InvalidHeaders
        message: headers_key ~ ' is ignored; make it a JSON map of strings'

    repeat-events: "'notebook/warnings.yaml.j2' | documents"

    metrics:
      - name: notebook_create_total
        help: Attempts to create a notebook's StatefulSet.
        type: counter
        labels: {namespace: parent.metadata.namespace}
        value: >-
          objects | selectattr('kind', 'eq', 'StatefulSet')
          | selectattr('outcome', 'in', ['created'] if children.StatefulSet else ['created', 'failed']) | list | length
      - name: notebook_create_failed_total
        help: Failed attempts to create a notebook's StatefulSet.
        type: counter
        labels: {namespace: parent.metadata.namespace}
        value: >-
          0 if children.StatefulSet
          else objects | selectattr('kind', 'eq', 'StatefulSet') | selectattr('outcome', 'eq', 'failed') | list | length
      - name: notebook_running
        help: Notebooks whose server is running.
        type: gauge
        labels: {namespace: parent.metadata.namespace}
        value: not is_stopped and 'running' in state
      - name: notebook_culling_total
        help: Times that a notebook was stopped for being idle.
        type: counter
        labels: {namespace: parent.metadata.namespace, name: name}
        value: stop_key in annotated
      - name: last_notebook_culling_timestamp_seconds
        help: When a notebook was last stopped for being idle.
        type: gauge
        labels: {namespace: parent.metadata.namespace, name: name}
        value: now if stop_key in annotated else none
