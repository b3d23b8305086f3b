summary: Asks for a MySQL database and a user of it
interface: mysql_client
role: requires
arguments:
  database: {about: Its name}
  roles: {about: "Further roles for the user, such as admin, or a list of them", default: null}
publish: |
  database: {{ args.database }}
  extra-user-roles: {{ args.roles if args.roles is none or args.roles is string else args.roles | join(",") or none }}
  requested-secrets: [username, password, tls, tls-ca, uris]
# A provider serves the first request only.
fixed: [database, extra-user-roles]
secrets: [secret-user, secret-tls]
gives:
  host: string
  port: integer
  username: string
  password: secret
  database: string?
  endpoints: list
  read-only-endpoints: list?
  uris: secret?
  tls: boolean?
  ca: string?
read: |
  {% set sent = remote.data %}
  {% for key in ["username", "password", "database", "uris"] %}
  {{ key }}: {{ sent[key] or none }}
  {% endfor %}
  {% if sent.endpoints %}
  {% set first = sent.endpoints.split(",")[0] %}
  host: {{ first.split(":")[:-1] | join(":") or none }}
  port: {{ first.split(":")[-1] | int(false) }}
  endpoints: {{ sent.endpoints.split(",") }}
  {% endif %}
  read-only-endpoints: {{ sent['read-only-endpoints'].split(",") if sent['read-only-endpoints'] else [] }}
  tls: {{ sent.tls in ["True", "true"] }}
  ca: {{ sent['tls-ca'] or none }}
example:
  app-data: {database: example, endpoints: "mysql-primary.example:3306"}
  secrets:
    secret-user: {username: relation-1, password: example-password}
