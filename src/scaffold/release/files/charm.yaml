# yaml-language-server: $schema=charm.schema.json
$METADATA
assumes: [k8s-api]

# Your own changes to the objects, which outlast a newer release.
patches: [patches.yaml.j2]

overrides: [images, image-registry, patches]
previous-managers: [helm, kubectl-client-side-apply, kubectl, kubectl-create]

$SOURCE
