list-resources:
  description: List the charm's objects, with their health and drift.
  additionalProperties: false
reconcile:
  description: Apply the charm's objects again.
  additionalProperties: false
