list-resources:
  description: List the charm's objects, with their health and drift.
  additionalProperties: false
reconcile:
  description: Apply the charm's objects again.
  params:
    force-prune:
      type: boolean
      default: false
      description: Delete what the templates no longer give, without waiting for the rest to be healthy.
    adopt:
      type: boolean
      default: false
      description: Take over objects and data that are someone else's.
  additionalProperties: false
