name: guestbook
summary: A web application with a database, an API token and replaceable images
description: |
  An example of a charm that takes a relation's data, a Juju secret and
  custom_images into its manifests. Its images are placeholders.
assumes: [k8s-api]

requires:
  database: {interface: guestbook_database, limit: 1}

relations:
  database:
    required: [host, username, password]
    # The request that the database answers.
    publish: {name: app_name}

overrides: [image-registry, patches]

validate:
  api-token: {required: true}
  replicas: {range: {min: 1, max: 10}}
  log-level: {choices: [debug, info, error]}
  hostname: {pattern: "[a-z0-9.-]+"}

context:
  default_images:
    web: registry.example/guestbook/web:1.4
    migrate: registry.example/guestbook/migrate:1.4

computed:
  images: default_images | override(config.custom_images | fromyaml)
  database: relations.database[0].data
  credentials: >-
    {"DB_PASSWORD": database.password, "API_TOKEN": config["api-token"].token}

workload-version: (images.web | image_ref).tag

steps:
  - name: web
    templates: [web.yaml.j2]
