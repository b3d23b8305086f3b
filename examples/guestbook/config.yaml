options:
  api-token:
    type: secret
    description: A Juju secret with the key `token`, which clients of the API must present.
  custom_images:
    type: string
    default: ""
    description: A YAML map of images for `web` and `migrate`. One that is missing or empty is the default.
  hostname:
    type: string
    default: guestbook.example
    description: The name under which visitors reach the site.
  log-level:
    type: string
    default: info
    description: One of debug, info and error.
  replicas:
    type: int
    default: 1
    description: How many pods serve the site, from 1 to 10.
  image-registry:
    type: string
    default: ""
    description: A registry to pull every image from.
  patches:
    type: string
    default: ""
    description: YAML to merge into the charm's objects, each picked by its kind and name.
