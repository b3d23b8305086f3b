options:
  training-operator-image:
    type: string
    default: docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13
    description: |
      The operator's container image. Empty means the default. A malformed
      reference blocks the charm and changes nothing.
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
