summary: Reads the authorities that the workload should trust
interface: certificate_transfer
role: requires
publish: |
  version: "1"
gives: {certificates: list, bundle: string}
read: |
  {% set found = (remote.data.certificates | default("") | fromjson or []) | list %}
  {% if not found %}
  {% for bag in remote.units.values() %}
  {% set _ = found.extend(bag.chain | default("") | fromjson or [bag.ca | default("") | fromjson] | select | list) %}
  {% endfor %}
  {% endif %}
  {% if found | reject("matching", "(?s)\\s*-----BEGIN .*") | list %}{{ fail("a certificate is not PEM") }}{% endif %}
  {% if found %}
  certificates: {{ found | unique | sort }}
  bundle: {{ found | unique | sort | map("trim") | join("\n") ~ "\n" }}
  {% endif %}
example:
  app-data:
    certificates: '["-----BEGIN CERTIFICATE-----\nZXhhbXBsZQ==\n-----END CERTIFICATE-----"]'
    version: "1"
