list-resources:
  description: List each object of the application, with its health and whether it has drifted.
  additionalProperties: false
list-images:
  description: List the container images that the current config asks for.
  additionalProperties: false
diff:
  description: Show what a reconcile would change, with secrets masked. Nothing is written.
  params:
    config:
      type: string
      description: Options to try, as a YAML map. A null value means the option's default.
  additionalProperties: false
reconcile:
  description: Apply every object now, even those that look unchanged. Run it on the leader.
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
restart:
  description: Roll the workload's pods. Run it on the leader.
  additionalProperties: false
pause:
  description: Stop applying, repairing and pruning until resume is run. Run it on the leader.
  additionalProperties: false
resume:
  description: End a pause and reconcile, which undoes hand edits. Run it on the leader.
  additionalProperties: false
