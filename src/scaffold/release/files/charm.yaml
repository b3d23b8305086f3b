# yaml-language-server: $schema=charm.schema.json
$METADATA
assumes: [k8s-api]

# `kubecharm import` replaces templates/upstream/ with a newer release.
$UPSTREAM

# Your own changes to the release, which outlast that.
patches: [patches.yaml.j2]

overrides: [images, image-registry, patches]
previous-managers: [helm, kubectl-client-side-apply, kubectl, kubectl-create]

steps:
$STEPS
