summary: Has an authority sign a certificate for each unit, and renew it
interface: tls-certificates
role: requires
requests-certificate: true
arguments:
  names: {about: "Its host names and addresses. The first is its common name"}
  key-type: {about: "rsa or ecdsa. A unit keeps the key that it has", default: rsa}
# During a renewal the earlier request stays, so that its certificate does.
publish-unit: |
  certificate_signing_requests:
    - {certificate_signing_request: {{ request.csr }}, ca: false}
    {% if request.previous and relation.data.csr != request.csr %}
    - {certificate_signing_request: {{ request.previous }}, ca: false}
    {% endif %}
gives: {crt: string, key: secret, ca: string, chain: string, csr: string, refusal: string?}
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
  {% set leaf, chain = found[0].certificate | trim, found[0].chain | list %}
  {% set ends = chain | map("trim") | list %}
  {% if ends | length > 1 and (ends[-1] == leaf or (ends[0] != leaf and ends[0] == found[0].ca | trim)) %}
  {% set chain = chain | reverse | list %}
  {% endif %}
  chain: {{ (chain if leaf in ends else [found[0].certificate] + chain) | join("\n") }}
  csr: {{ found[0].certificate_signing_request | trim }}
  {% endif %}
  {% for entry in (remote.data.request_errors | default("") | fromjson or []) if entry.csr | trim == request.csr %}
  {% if loop.first %}refusal: {{ entry.error.reason or entry.error.message }}{% endif %}
  {% endfor %}
example:
  gives: {crt: example-certificate, key: example-key, ca: example-authority, chain: example-chain, csr: example-request}
