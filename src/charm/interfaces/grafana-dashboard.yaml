summary: Gives Grafana the charm's dashboards
interface: grafana_dashboard
role: provides
arguments:
  dashboards: {about: A folder of dashboards under templates/, default: null}
  keep-uids: {about: "Whether each keeps the UID in its file, so that links to it hold", default: false}
publish: |
  dashboards: {{ dashboards }}
