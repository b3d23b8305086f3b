options:
  training-operator-image:
    type: string
    default: docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13
    description: |
      The operator's container image. Empty means the default. A malformed
      reference blocks the charm and changes nothing.
  images:
    type: string
    default: ""
    description: |
      A YAML map from a repository to the whole reference that replaces it.
      The action list-images shows the images. An entry that matches nothing
      blocks the charm.
  image-registry:
    type: string
    default: ""
    description: |
      A registry to pull every image from, such as mirror.example:5000/site.
      It replaces each image's own registry. The action list-images shows the
      result. Empty means no change.
  patches:
    type: string
    default: ""
    description: |
      YAML to merge into the charm's objects, each picked by its kind and name.
      Containers merge by name. A patch that matches nothing blocks the charm,
      and removing a patch undoes it. For example:

      - kind: Deployment
        metadata: {name: training-operator}
        spec: {template: {spec: {nodeSelector: {pool: system}}}}
  removal-policy:
    type: string
    default: keep-data
    description: |
      What happens to the charm's objects when its last unit goes.

      keep-data: delete the operator, but keep every CRD that still has jobs.
      delete-all: delete everything, including all jobs in all namespaces.
      keep-all: delete nothing; the operator keeps running.

      WARNING: a charm cannot tell scaling to zero from removal, so under
      delete-all, scaling to zero also deletes every job. So does a refresh
      to a revision that drops the jobs' CRD.
