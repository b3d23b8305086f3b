summary: Has an authority sign a certificate for each unit, and renew it
interface: tls-certificates
role: requires
requests-certificate: true
arguments:
  names: {about: "Its host names and addresses. The first is its common name"}
# During a renewal the earlier request stays, so that its certificate does.
publish-unit: |
  certificate_signing_requests:
    - {certificate_signing_request: {{ request.csr }}, ca: false}
    {% if request.previous and relation.data.csr != request.csr %}
    - {certificate_signing_request: {{ request.previous }}, ca: false}
    {% endif %}
gives: {crt: string, key: secret, ca: string, chain: string, csr: string}
read: |
  {% set issued = (remote.data.certificates | default("") | fromjson or []) | rejectattr("revoked") | list %}
  {% set found = [] %}
  {% for csr in [request.csr, request.previous] | select %}
  {% for entry in issued if entry.certificate_signing_request | trim == csr %}
  {% set _ = found.append(entry) %}
  {% endfor %}
  {% endfor %}
  {% if found %}
  {% if found[0].certificate is not certifying(request.key) %}{{ fail("its certificate is not for our key") }}{% endif %}
  crt: {{ found[0].certificate }}
  key: {{ request.key }}
  ca: {{ found[0].ca }}
  chain: {{ found[0].chain | join("\n") }}
  csr: {{ found[0].certificate_signing_request | trim }}
  {% endif %}
example:
  gives: {crt: example-certificate, key: example-key, ca: example-authority, chain: example-chain, csr: example-request}
