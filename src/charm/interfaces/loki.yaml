summary: Sends the output of every container's services to Loki
interface: loki_push_api
role: requires
arguments:
  alert-rules: {about: A folder of LogQL rules under templates/, default: null}
publish: |
  metadata: {{ topology }}
  alert_rules: {{ alert_rules }}
gives: {urls: map}
read: |
  {% for unit, bag in remote.units.items() if bag.endpoint %}
  {% if loop.first %}urls:{% endif %}
  {% set url = (bag.endpoint | fromjson).url %}
    {{ unit }}: {{ url if url is string else fail("a URL is not text") }}
  {% endfor %}
layer: |
  log-targets:
  {% for unit, url in relation.data.urls.items() %}
    {{ unit }}:
      override: replace
      type: loki
      location: {{ url }}
      services: [all]
      labels:
        product: Juju
        charm: {{ topology.charm_name }}
        juju_model: {{ topology.model }}
        juju_model_uuid: {{ topology.model_uuid }}
        juju_application: {{ topology.application }}
        juju_unit: {{ topology.unit }}
  {% endfor %}
example:
  units: [{endpoint: '{"url": "http://loki-0.loki-endpoints.example:3100/loki/api/v1/push"}'}]
