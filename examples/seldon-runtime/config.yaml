options:
  image:
    type: string
    default: registry.example/seldon-runtime:1
    description: The controller's image, which `kubecharm pack --image` makes of this folder.
  image-registry:
    type: string
    default: ""
    description: A registry to pull the controller's image from. Components keep their images.
  patches:
    type: string
    default: ""
    description: YAML to merge into the controller's own objects, each picked by its kind and name.
  removal-policy:
    type: string
    default: keep-data
    description: What removing the application deletes. One of keep-data, keep-all and delete-all.
