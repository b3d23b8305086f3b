options:
  image:
    type: string
    default: nginx:1.27
    description: The web server's container image.
  replicas:
    type: int
    default: 1
    description: How many pods to run.
