summary: Has resource-dispatcher copy objects into each user's namespace
interface: kubernetes_manifest
role: requires
arguments:
  objects: {about: "A list, such as 'secrets.yaml.j2' | documents"}
  in-the-clear: {about: "For a provider that cannot read a Juju secret. It shows what any Secret holds", default: false}
publish: |
  {% if args['in-the-clear'] %}
  kubernetes_manifests: {{ args.objects }}
  {% else %}
  is_secret: "true"
  {% endif %}
shares:
  kubernetes_manifests: |
    {% if not args['in-the-clear'] %}manifests: {{ args.objects }}{% endif %}
