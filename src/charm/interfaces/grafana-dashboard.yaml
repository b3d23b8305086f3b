summary: Gives Grafana the charm's dashboards
interface: grafana_dashboard
role: provides
arguments:
  dashboards: {about: A folder of dashboards under templates/}
publish: |
  dashboards: {{ dashboards }}
