summary: Has Prometheus scrape each unit, or other targets
interface: prometheus_scrape
role: provides
arguments:
  ports: {about: The ports to scrape on every unit, default: []}
  targets: {about: "Further targets, each as HOST:PORT", default: []}
  path: {about: The path of the metrics, default: /metrics}
  scheme: {about: "http, or https for an endpoint with TLS", default: null}
  job: {about: The job's name, default: null}
  interval: {about: "Such as 30s", default: null}
  alert-rules: {about: A folder of Prometheus rules under templates/, default: null}
  host-alerts: {about: Whether to add the alerts HostDown and HostMetricsMissing, default: false}
publish: |
  {% for target in args.targets if target is not string or ":" not in target %}
    {{ fail("each of `targets` must be HOST:PORT, not " ~ target) }}
  {% endfor %}
  {% if args.scheme not in [none, "http", "https"] %}{{ fail("`scheme` must be http or https") }}{% endif %}
  scrape_metadata: {{ topology }}
  scrape_jobs:
    - metrics_path: {{ args.path }}
      static_configs:
        - targets: [{% for port in args.ports %}{{ "*:" ~ port }}, {% endfor %}{% for target in args.targets %}{{ target }}, {% endfor %}]
      {% if args.scheme %}scheme: {{ args.scheme }}{% endif %}
      {% if args.job %}job_name: {{ args.job }}{% endif %}
      {% if args.interval %}scrape_interval: {{ args.interval }}{% endif %}
  {% if args['host-alerts'] %}
  {% set ours = {"juju_model": topology.model, "juju_model_uuid": topology.model_uuid,
                 "juju_application": topology.application, "juju_charm": topology.charm_name} %}
  alert_rules:
    groups:
    {% for group in alert_rules.groups or [] %}
      - {{ group }}
    {% endfor %}
      - name: {{ [topology.model, topology.model_uuid[:8], topology.application, "HostHealth_alerts"] | join("_") | replace("-", "_") }}
        rules:
        {% for alert, expr, severity, summary in [
          ["HostDown", "up < 1", "critical", "Prometheus cannot scrape {{ $labels.instance }}"],
          ["HostMetricsMissing", "absent(up)", "warning", "No metrics come from " ~ topology.application]] %}
          - alert: {{ alert }}
            expr: {{ expr }}
            for: 5m
            labels: {{ dict(ours, severity=severity) }}
            annotations: {summary: {{ summary }} }
        {% endfor %}
  {% else %}
  alert_rules: {{ alert_rules }}
  {% endif %}
publish-unit: |
  prometheus_scrape_unit_address: {{ juju.address }}
  prometheus_scrape_unit_name: {{ juju.unit }}
