# What each of charmcraft's 12-factor extensions adds. `prefix` starts its variables, and the others are expressions.
flask:
  container: flask-app
  prefix: FLASK
  port: "8000"
  metrics-port: "9102"
  options:
    <<: &gunicorn
      webserver-keepalive: {type: int}
      webserver-threads: {type: int}
      webserver-timeout: {type: int}
      webserver-workers: {type: int}
      webserver-worker-class: {type: string}
    flask-application-root: {type: string}
    flask-debug: {type: boolean}
    flask-env: {type: string}
    flask-permanent-session-lifetime: {type: int}
    flask-preferred-url-scheme: {type: string, default: HTTPS}
    flask-secret-key: {type: string}
    flask-secret-key-id: {type: secret}
    flask-session-cookie-secure: {type: boolean}
django:
  container: django-app
  prefix: DJANGO
  port: "8000"
  metrics-port: "9102"
  options:
    <<: *gunicorn
    django-allowed-hosts: {type: string}
    django-debug: {type: boolean, default: false}
    django-secret-key: {type: string}
    django-secret-key-id: {type: secret}
go: &plain
  container: app
  prefix: APP
  port: config['app-port']
  metrics-port: config['metrics-port']
  options: &usual
    <<: &metrics-and-key
      metrics-port: {type: int, default: 8080}
      metrics-path: {type: string, default: /metrics}
      app-secret-key: {type: string}
      app-secret-key-id: {type: secret}
    app-port: {type: int, default: 8080}
expressjs: *plain
fastapi:
  <<: *plain
  port: config['webserver-port']
  options:
    <<: *metrics-and-key
    webserver-log-level: {type: string, default: info}
    webserver-port: {type: int, default: 8080}
    webserver-workers: {type: int, default: 1}
spring-boot:
  <<: *plain
  options:
    <<: *usual
    app-profiles: {type: string}
    metrics-path: {type: string, default: /actuator/prometheus}
