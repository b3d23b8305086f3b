summary: Asks Traefik, or another provider of ingress v2, for a URL
interface: ingress
role: requires
encoding: json
arguments:
  port: {about: The port of each unit}
  scheme: {about: "http, https or h2c", default: http}
  strip-prefix: {about: Whether the URL's own path is taken off each request, default: false}
  redirect-https: {about: Whether plain requests are redirected, default: false}
publish: |
  model: {{ juju.model }}
  name: {{ app_name }}
  port: {{ args.port | int }}
  scheme: {{ args.scheme if args.scheme != "http" else none }}
  strip-prefix: {{ args['strip-prefix'] or none }}
  redirect-https: {{ args['redirect-https'] or none }}
publish-unit: |
  host: {{ juju.fqdn }}
  ip: {{ juju.address }}
gives: {url: string}
read: |
  {% if remote.data.ingress %}url: {{ (remote.data.ingress | fromjson).url }}{% endif %}
example:
  app-data: {ingress: '{"url": "http://ingress.example/model-app"}'}
