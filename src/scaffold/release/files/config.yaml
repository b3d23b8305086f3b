options:
$VALUES_OPTION
  images:
    type: string
    default: ""
    description: |
      A YAML map from a repository to the whole reference that replaces it.
      The action list-images shows the images. For example:

      $IMAGE: mirror.example/app:2
  image-registry:
    type: string
    default: ""
    description: |
      A registry to pull every image from, such as mirror.example:5000/site.
  patches:
    type: string
    default: ""
    description: |
      YAML to merge into objects, each picked by its kind and metadata.name.
      The kind Workload picks all that run pods. For example:

      - kind: Workload
        spec: {template: {spec: {imagePullSecrets: [{name: mirror}]}}}
  removal-policy:
    type: string
    default: keep-data
    description: |
      What happens to the objects when the last unit goes.

      keep-data: keep volumes, and every CRD that still has instances.
      delete-all: delete those too, with all instances in all namespaces.
      keep-all: delete nothing.

      WARNING: a charm cannot tell scaling to zero from removal, so under
      delete-all, scaling to zero deletes the data too.
