name: dex-auth
summary: An OpenID Connect provider
description: Runs Dex, with one static user and the clients that are related to it.
charm-user: non-root
containers: {dex: {resource: oci-image, uid: 584792, gid: 584792}}
resources: {oci-image: {type: oci-image, upstream-source: example.com/dex}}
provides:
  metrics-endpoint: {interface: prometheus_scrape}
  grafana-dashboard: {interface: grafana_dashboard}
  dex-oidc-config: {interface: dex-oidc-config}
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  oidc-client: {interface: oidc-client}
  ingress: {interface: ingress}
  istio-ingress-route-unauthenticated: {interface: istio_ingress_route}
  logging: {interface: loki_push_api, optional: true}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

generated:
  admin: {password: {}}
  user-id: {password: {}}
computed:
  username: config['static-username'] or "admin"
  issuer: >-
    config['issuer-url'] or (config['public-url'] and config['public-url'] ~ "/dex")
    or "http://" ~ app_name ~ "." ~ namespace ~ ".svc:" ~ config.port ~ "/dex"
ports: [config.port, 5558]

relations:
  oidc-client: {serialized: [v1]}
  dex-oidc-config: {publish: {issuer-url: issuer}}
  ingress: {use: istio-pilot-ingress, with: {port: config.port, prefix: "'/dex'", rewrite: "'/dex'"}}
  istio-ingress-route-unauthenticated:
    use: istio-ingress-route
    with: {routes: [{name: "'http-ingress'", prefix: "'/dex/'", port: config.port}]}
  logging: {use: loki}
  metrics-endpoint: {use: prometheus, with: {ports: [5558], alert-rules: "'alerts'"}}
  service-mesh:
    use: service-mesh
    with:
      policies:
        - from: relations['dex-oidc-config']
        - {from: "relations['metrics-endpoint']", to: "'unit'"}

steps:
  - name: server
    containers:
      dex:
        layer: layer.yaml.j2
        files: {/etc/dex/config.docker.yaml: {template: config.yaml.j2}}
