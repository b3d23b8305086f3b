rotate:
  description: Makes a generated value anew, and restarts what uses it.
  params:
    name: {type: string, enum: [admin, tls], description: The value to replace.}
  required: [name]
restart:
  description: Restarts the server on this unit.
diff:
  description: Shows what the next hook would change.
list-resources:
  description: Shows the health of each object, and of this unit's container.
