# Prometheus, Grafana and the Kubeflow dashboard each get their data, and the cluster is left alone.
model: kubeflow
steps:
  - deploy: {trust: true}

  - integrate: {endpoint: metrics-endpoint, remote: prometheus}
  - expect:
      status: active
      wrote: []
      relation:
        endpoint: metrics-endpoint
        app-data:
          scrape_jobs:
            - metrics_path: /metrics
              static_configs: [{targets: ["training-operator-workload.$MODEL.svc:8080"]}]
          scrape_metadata: {model: $MODEL, application: training-operator, charm_name: training-operator}
          alert_rules:
            groups:
              - rules:
                  - {alert: KubeflowServiceDown, labels: {juju_model: $MODEL}}
                  - {alert: KubeflowServiceIsNotStable, labels: {juju_model: $MODEL}}
        unit-data: {prometheus_scrape_unit_name: training-operator/0}

  - integrate: {endpoint: grafana-dashboard, remote: grafana}
  - expect:
      relation:
        endpoint: grafana-dashboard
        app-data:
          dashboards: {templates: {"file:training-operator": {charm: training-operator, inject_dropdowns: true}}}

  - integrate: {endpoint: dashboard-links, remote: kubeflow-dashboard}
  - expect:
      status: active
      relation:
        endpoint: dashboard-links
        app-data:
          dashboard_links: [{link: "https://www.kubeflow.org/docs/components/training/", location: documentation}]
