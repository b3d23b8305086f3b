summary: Asks Traefik, or another provider of ingress v2, for a URL
interface: ingress
role: requires
encoding: json
arguments:
  port: {about: "The port of each unit, or of the Service"}
  service: {about: "A Service to route to, in place of the units. A charm without containers needs one", default: null}
  scheme: {about: "http, https or h2c", default: http}
  strip-prefix: {about: Whether the URL's own path is taken off each request, default: false}
  redirect-https: {about: Whether plain requests are redirected, default: false}
# Istio's gateway routes to the Service of this name, and Traefik to each unit's host.
publish: |
  model: {{ juju.model }}
  name: {{ args.service or app_name }}
  port: {{ args.port | int }}
  scheme: {{ args.scheme if args.scheme != "http" else none }}
  strip-prefix: {{ args['strip-prefix'] or none }}
  redirect-https: {{ args['redirect-https'] or none }}
publish-unit: |
  {% if args.service %}
  host: {{ args.service ~ "." ~ namespace ~ ".svc." ~ juju.fqdn.split(".svc.")[-1] }}
  {% elif has_containers %}
  host: {{ juju.fqdn }}
  ip: {{ juju.address }}
  {% else %}
  {{ fail("nothing listens in the pod of a charm without containers; name a Service under `with.service`") }}
  {% endif %}
gives: {url: string}
read: |
  {% if remote.data.ingress %}url: {{ (remote.data.ingress | fromjson).url }}{% endif %}
example:
  app-data: {ingress: '{"url": "http://ingress.example/model-app"}'}
