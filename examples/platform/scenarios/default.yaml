# The platform from deployment to removal: `kubecharm try` plays this.
model: argo
steps:
  - {juju: simulated, deploy: {trust: true}}
  - juju: simulated
    expect:
      status: active
      objects:
        ConfigMap/$MODEL-system/cluster:
          data: {address: 127.65.0.1, reserved-cpu: 250m, reserved-memory: 400Mi}

  # An administrator's name replaces the load balancer's address, which a real cluster may never give.
  - {juju: real, apply: {apiVersion: v1, kind: Namespace, metadata: {name: $MODEL-system}}}
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: cluster-dns-name, namespace: $MODEL-system}
      data: {cluster-external-dns-name: ci.example.com}
  - {juju: real, deploy: {trust: true}}
  - hook: config-changed
  - expect:
      status: active
      absent: [Secret/$MODEL-system/registry]
      objects:
        Job/$MODEL-system/migration: {status: {succeeded: 1}}
        Deployment/$MODEL-user/console:
          spec: {template: {spec: {containers: [{env: [{value: "https://ci.example.com"}]}]}}}

  # A private registry adds a step, and the volume stays as it was made.
  - config: {registry-auth: c3RhbmQ6aW4tb25seQ==, volume-size: 20Gi}
  - expect:
      status: active
      present: [Secret/$MODEL-system/registry, Secret/$MODEL-user/registry]
      never-shown: c3RhbmQ6aW4tb25seQ==
      objects:
        PersistentVolumeClaim/$MODEL-system/database: {spec: {resources: {requests: {storage: 10Gi}}}}

  - remove
  - expect:
      absent: [Deployment/$MODEL-system/database, Job/$MODEL-system/migration, Namespace/$MODEL-user]
      present: [PersistentVolumeClaim/$MODEL-system/database]
