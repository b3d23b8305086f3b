list-images:
  description: List the container images that the current config asks for.
  additionalProperties: false
diff:
  description: Show what a reconcile would change, with secrets masked.
  params:
    config: {type: string, description: "Options to try, as a YAML map."}
  additionalProperties: false
