# The server through a new port, a crash, a restart of its container and a new password.
steps:
  - deploy: {trust: true}
  - expect:
      status: active
      ports: [8080, 8443]
      present: [ValidatingWebhookConfiguration/$MODEL-noticeboard]
      container:
        services: {server: active}
        files:
          /etc/noticeboard/tls.key: {mode: "0600", contains: PRIVATE KEY}
          /etc/noticeboard/banner.txt: null

  - config: {banner: Closed on Friday}
  - expect:
      container: {started: [], files: {/etc/noticeboard/banner.txt: {content: Closed on Friday}}}

  - config: {port: 9000}
  - expect:
      ports: [8443, 9000]
      container: {started: [server], files: {/etc/noticeboard/config.yaml: {content: {port: 9000}}}}

  - {juju: simulated, pebble: {command: noticeboard, exits: {code: 2, output: the volume is full}}}
  - {juju: simulated, restart-container: server}
  - {juju: simulated, expect: {status: blocked, message: [service server, the volume is full]}}
  - {juju: simulated, pebble: {command: noticeboard}}
  - restart-container
  - expect: {status: active}

  - action: {name: rotate, params: {name: admin}}
  - expect: {container: {started: [server]}}
  - update-status
  - expect: {status: active, wrote: []}

  # The volume may outlive the application, and so do the values that it may need.
  - remove
  - expect:
      absent: [ValidatingWebhookConfiguration/$MODEL-noticeboard]
      present: [Secret/kubecharm.noticeboard.generated]
