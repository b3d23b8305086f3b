# A required relation, a secret and custom_images, each on its way into the manifests.
steps:
  - {secret: {name: api, content: {token: first-token}}, app: guestbook}
  - deploy: {trust: true, config: {api-token: "secret:api"}}
  - expect: {status: blocked, message: the relation `database` is missing}

  - integrate: {endpoint: database, remote: postgres}
  - expect:
      status: waiting
      message: postgres has not sent host, username, password
      relation: {endpoint: database, app-data: {name: guestbook}}
      absent: [Deployment/guestbook-web]

  - remote-data: {endpoint: database, app-data: {host: db.example, username: guest, password: open-sesame}}
  - expect:
      status: active
      version: "1.4"
      never-shown: [first-token, open-sesame]
      objects:
        Secret/guestbook-web: {data: {API_TOKEN: Zmlyc3QtdG9rZW4=, DB_PASSWORD: b3Blbi1zZXNhbWU=}}
        Deployment/guestbook-web:
          spec: {template: {spec: {initContainers: [{env: [{name: DB_HOST, value: db.example}, {name: DB_USER, value: guest}]}]}}}

  - secret: {name: api, content: {token: second-token}}
  - expect:
      hooks: [secret-changed]
      status: active
      never-shown: [first-token, second-token]
      objects:
        Secret/guestbook-web: {data: {API_TOKEN: c2Vjb25kLXRva2Vu}}
        Deployment/guestbook-web: {metadata: {generation: 2}}

  - config: {custom_images: "{web: 'mirror.example:5000/web:2', migrate: ''}"}
  - expect: {status: active, version: "2"}
  - action: list-images
  - expect:
      results:
        images: |
          mirror.example:5000/web:2
          registry.example/guestbook/migrate:1.4

  - config: {custom_images: "{migrat: 'mirror.example:5000/migrate:2'}"}
  - expect: {status: blocked, message: unknown key `migrat`, wrote: []}
  - config: {custom_images: null, replicas: 11}
  - expect: {status: blocked, message: option `replicas` must be at most 10, wrote: []}
  - config: {replicas: null}
  - expect: {status: active, version: "1.4"}

  - remove-relation: database
  - expect: {status: blocked, wrote: [], present: [Deployment/guestbook-web, Secret/guestbook-web]}

  - remove
  - expect: {absent: [Deployment/guestbook-web, Secret/guestbook-web]}
