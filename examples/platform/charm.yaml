name: platform
summary: Brings a workflow platform up and down, step by step
description: |
  An example of an installer: namespaces, a volume that is made once, node
  agents, a database and its migration, a gateway, and what needs the gateway's
  address. The images are placeholders. Needs `--trust` under Juju.
version: 1.0.0
workload-version: config.version

validate:
  system-nodes: {range: {min: 0}}
  # The step that uses these comes after a wait, so on a first install only a rule catches them in time.
  node-cpu: {required: true, pattern: "[0-9]+([.][0-9]+|m)?"}
  node-memory: {required: true, pattern: "[0-9]+([.][0-9]+)?([KMGT]i|[kMGT])?"}
  spot-instances: {choices: [none, partial, all]}
  removal-policy: {choices: [keep-data, delete-all, keep-all]}

computed:
  system: namespace ~ "-system"
  user: namespace ~ "-user"
  is_private: config['registry-auth'] != ""
  pull_secrets: "[{'name': 'registry'}] if is_private else []"
  image: config.registry ~ "/platform/{}:" ~ config.version
  trusted_cidrs: config['trusted-cidrs'] | replace(",", " ") | split | list
  groups: >-
    [config['variable-group'], config['spot-group'], config['on-demand-group']] | select | list
    or fail("set one of variable-group, spot-group and on-demand-group")

steps:
  - name: namespaces
    templates: [namespaces.yaml.j2]

  - name: volumes
    templates: [volumes.yaml.j2]
    create-only: true
    # Many storage classes bind a claim only once a pod uses it.
    wait: false

  - name: registry
    templates: [registry.yaml.j2]
    when: is_private

  - name: foundations
    templates: [agents.yaml.j2, database.yaml.j2]

  - name: migration
    templates: [migration.yaml.j2]
    timeout: 25m

  - name: gateway
    templates: [gateway.yaml.j2]

  # An administrator's ConfigMap wins over the load balancer's own address.
  - name: console
    lookups:
      dns:
        api-version: v1
        kind: ConfigMap
        namespace: system
        name: "'cluster-dns-name'"
      gateways:
        api-version: v1
        kind: Service
        namespace: system
        selector: "{'app': 'gateway'}"
        stand-in: [{status: {loadBalancer: {ingress: [{hostname: platform.example.com}]}}}]
    computed:
      address: >-
        lookups.dns.data['cluster-external-dns-name'] if lookups.dns
        else lookups.gateways[0].status.loadBalancer.ingress[0].hostname
        or lookups.gateways[0].status.loadBalancer.ingress[0].ip
    wait-for: address and (lookups.dns or lookups.gateways | length == 1)
    templates: [console.yaml.j2]

  # A node that runs only DaemonSets, with a little to spare, counts as empty.
  - name: autoscaler
    computed:
      reserved_cpu: total_requests().daemonsets.cpu + "100m" | quantity
      reserved_memory: total_requests().daemonsets.memory + "100Mi" | quantity
      share: >-
        [reserved_cpu / config['node-cpu'] | quantity,
         reserved_memory / config['node-memory'] | quantity] | max
      threshold: (share | round(3) + 0.001) | round(3)
      min_workers: config['min-nodes'] - config['system-nodes']
      max_workers: config['max-nodes'] - config['system-nodes']
      spot_groups: >-
        {'all': groups, 'partial': [config['variable-group']] | select | list, 'none': []}[config['spot-instances']]
    checks:
      - that: 0 <= min_workers <= max_workers
        message: "'min-nodes must be at least system-nodes, and at most max-nodes'"
    templates: [autoscaler.yaml.j2]

  - name: monitor
    when: config['monitor-image']
    templates: [monitor.yaml.j2]

actions:
  # Only the main process is killed, so that the sidecar can still collect what it has made.
  stop-pod:
    steps:
      - name: find
        lookups:
          pod: &pod {api-version: v1, kind: Pod, namespace: user, name: params.pod}
        checks:
          - {that: lookups.pod, message: "'there is no pod ' ~ params.pod ~ ' in ' ~ user"}
      - name: start
        lookups: {pod: *pod}
        computed:
          main: lookups.pod.status.containerStatuses | selectattr("name", "eq", "main") | first
        wait-for: main.state.running or main.state.terminated
        wait-message: "'the main container has not started'"
      - name: kill
        when: main.state.running
        exec:
          namespace: user
          pod: params.pod
          container: "'main'"
          command: ["'sh'", "'-c'", "'touch \"$0/.ax_delete\" && kill -KILL \"$(cat \"$0/.ax_pid\")\"'", params.folder]
          # The container may end before the command does. The next step tells whether it worked.
          may-fail: true
      - name: end
        lookups: {pod: *pod}
        computed:
          containers: lookups.pod.status.containerStatuses
        wait-for: containers | rejectattr("state.terminated") | list == []
        wait-message: "'a container is still running'"
        timeout: 30m
    results:
      exit-code: (containers | selectattr("name", "eq", "main") | first).state.terminated.exitCode

controllers:
  - name: oom
    watch: {api-version: v1, kind: Pod, namespace: user}
    foreign-status: true
    steps:
      - name: look
        computed:
          statuses: parent.status.containerStatuses or []
          # A kill shows first as a container's state, and after its restart as the last one.
          ends: >-
            (statuses | map(attribute="state") | list + statuses | map(attribute="lastState") | list)
            | selectattr("terminated") | map(attribute="terminated") | list
          kills: ends | selectattr("reason", "eq", "OOMKilled") | map(attribute="containerID") | unique | sort
          reported: ((parent.metadata.annotations or {})['platform.example.com/oom-kills'] or "") | split | list
          news: kills | reject("in", reported) | list
    # The annotation is written only if the pod is still as it was seen, so no kill counts twice.
    annotate:
      - when: news
        set: {platform.example.com/oom-kills: kills | join(" ")}
    events:
      - when: annotated
        reason: OutOfMemory
        warning: true
        message: "'killed for want of memory: ' ~ news | join(', ')"
    metrics:
      - name: platform_oom_kills_total
        help: Containers that were killed for want of memory.
        type: counter
        value: news | length if annotated else 0
