rotate:
  description: Makes a generated value anew, and has the server reload it.
  params:
    name: {type: string, enum: [tls], description: The value to replace.}
  required: [name]
restart:
  description: Restarts the server on this unit.
diff:
  description: Shows what the next hook would change.
list-resources:
  description: Shows the health of each object, and of this unit's container.
list-notices:
  description: Lists the notices on this unit's volume.
