# In a service mesh the charm takes over the Python charm's AuthorizationPolicy, and prunes it on leaving.
model: kubeflow
steps:
  # A stand-in for Istio's CRD.
  - apply:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: authorizationpolicies.security.istio.io}
      spec:
        group: security.istio.io
        scope: Namespaced
        names: {kind: AuthorizationPolicy, plural: authorizationpolicies}
        versions:
          - name: v1
            served: true
            storage: true
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - deploy: {trust: true}
  - expect: {status: active, absent: [AuthorizationPolicy/training-operator-allow-all]}

  - apply:
      manager: training-operator-$MODEL
      apiVersion: security.istio.io/v1
      kind: AuthorizationPolicy
      metadata: {name: training-operator-allow-all, labels: {outdated: "true"}}
      spec: {action: ALLOW}
  - integrate: {endpoint: service-mesh, remote: beacon, app-data: {mesh_type: '"istio"', labels: "{}"}}
  - expect:
      status: active
      relation: {endpoint: service-mesh, app-data: {policies: "[]"}}
      same-uid: [AuthorizationPolicy/training-operator-allow-all]
      objects:
        AuthorizationPolicy/training-operator-allow-all:
          metadata:
            labels:
              app.kubernetes.io/instance: training-operator-$MODEL
              kubernetes-resource-handler-scope: training-operator-allow-all
              outdated: null
          spec:
            selector: {matchLabels: {control-plane: $MODEL-training-operator}}
            action: ALLOW
            rules: [{}]

  - integrate: provide-cmr-mesh
  - integrate: require-cmr-mesh
  - expect:
      status: active
      relation:
        endpoint: require-cmr-mesh
        app-data: {cmr_data: '{"app_name": "training-operator", "juju_model_name": "$MODEL"}'}

  - remove-relation: service-mesh
  - expect: {status: active, absent: [AuthorizationPolicy/training-operator-allow-all]}
