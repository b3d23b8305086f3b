options:
  port: {type: int, default: 8080}
