# `kubecharm try` plays this on a throw-away cluster.
- deploy: {trust: true}
- expect: {status: active, present: [Deployment/$NAME-workload, Service/$NAME-workload]}

- config: {replicas: 2}
- expect:
    status: active
    objects:
      Deployment/$NAME-workload: {status: {readyReplicas: 2}}

- remove
- expect: {absent: [Deployment/$NAME-workload, Service/$NAME-workload]}
