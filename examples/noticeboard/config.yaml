options:
  port:
    type: int
    default: 8080
    description: The port of the web pages.
  banner:
    type: string
    default: ""
    description: A text to show above the notices. The server reads it without a restart.
  removal-policy:
    type: string
    default: keep-data
    description: What removal deletes. One of keep-data, delete-all and keep-all.
