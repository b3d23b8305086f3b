name: jupyter-ui
summary: The web pages for notebooks
description: Runs the form from which users start their notebooks.
charm-user: non-root
containers: {jupyter-ui: {resource: oci-image, uid: 584792, gid: 584792}}
resources: {oci-image: {type: oci-image, upstream-source: example.com/jupyter-web-app}}
provides:
  provide-cmr-mesh: {interface: cross_model_mesh}
requires:
  ingress: {interface: ingress}
  istio-ingress-route: {interface: istio_ingress_route}
  dashboard-links: {interface: kubeflow_dashboard_links}
  logging: {interface: loki_push_api, optional: true}
  service-mesh: {interface: service_mesh, limit: 1}
  require-cmr-mesh: {interface: cross_model_mesh}

previous-managers: [lightkube]
validate:
  gpu-number-default: {choices: [0, 1, 2, 4, 8]}
computed:
  path: config['url-prefix'] ~ "/"
  jupyter_images: config['jupyter-images'] | fromyaml or "default-jupyter-images.yaml" | documents | first
  vscode_images: config['vscode-images'] | fromyaml or "default-vscode-images.yaml" | documents | first
  rstudio_images: config['rstudio-images'] | fromyaml or "default-rstudio-images.yaml" | documents | first
  jupyter_images_default: jupyter_images[0]
  vscode_images_default: vscode_images[0]
  rstudio_images_default: rstudio_images[0]
  gpu_number_default: config['gpu-number-default'] or "none"
  gpu_vendors: config['gpu-vendors'] | fromyaml
  gpu_vendors_default: config['gpu-vendors-default']
  affinity_options: config['affinity-options'] | fromyaml
  affinity_options_default: config['affinity-options-default']
  tolerations_options: config['tolerations-options'] | fromyaml
  tolerations_options_default: config['tolerations-options-default']
  default_poddefaults: config['default-poddefaults'] | fromyaml
ports: [config.port]

relations:
  ingress: {use: istio-pilot-ingress, with: {port: config.port, prefix: path, rewrite: "'/'"}}
  istio-ingress-route:
    use: istio-ingress-route
    with: {routes: [{name: "'http-route'", prefix: path, rewrite: "'/'", port: config.port}]}
  dashboard-links:
    use: dashboard-links
    with: {links: [{text: "'Notebooks'", link: path, location: "'menu'", icon: "'book'"}]}
  logging: {use: loki}
  service-mesh: {use: service-mesh}

autoescape: false
steps:
  - name: server
    templates: [auth_manifests.yaml.j2]
    containers:
      jupyter-ui:
        layer: layer.yaml.j2
        files:
          /etc/config/spawner_ui_config.yaml: {template: spawner_ui_config.yaml.j2}
          /src/apps/default/static/assets/logos/:
            content: ("logos-configmap.yaml" | documents | first).data
            restart: false
