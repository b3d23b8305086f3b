options:
  port:
    type: int
    default: 8080
    description: The port of the web pages.
  banner:
    type: string
    default: ""
    description: A text to serve as /banner.txt.
  expires:
    type: string
    default: 5m
    description: How long a browser may keep a notice, in nginx's words, such as 1h or off.
  memory:
    type: string
    default: ""
    description: The most memory that the server may use, such as 256Mi. Changing it replaces the pods.
  removal-policy:
    type: string
    default: keep-data
    description: What removal deletes. One of keep-data, delete-all and keep-all.
