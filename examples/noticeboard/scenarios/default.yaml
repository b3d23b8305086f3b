# Two servers through a reload, a refused configuration, a killed container and a deleted pod.
steps:
  - {juju: simulated, pebble: {command: nginx -v, exits: {code: 0, output: "nginx version: nginx/1.27.5"}}}
  - {juju: simulated, pebble: {command: ls /var, exits: {code: 0, output: "welcome.txt\n"}}}
  - deploy: {trust: true, units: 2}
  - expect:
      status: active
      ports: [8080, 8443]
      container:
        services: {server: active}
        files:
          /etc/noticeboard/tls.key: {mode: "0600", contains: PRIVATE KEY}
          /usr/share/noticeboard/banner.txt: null
  - action: list-notices
  - expect: {results: {notices: "welcome.txt\n"}}

  - config: {banner: Closed on Friday}
  - expect:
      container: {started: [], files: {/usr/share/noticeboard/banner.txt: {content: Closed on Friday}}}

  # The check asks for the new port, so it passes only if the server has reloaded.
  - config: {port: 9000}
  - expect: {status: active, ports: [8443, 9000], container: {started: [], checks: {up: up}}}
  - expect: {unit: 1, status: active, container: {started: [], checks: {up: up}}}
  - {juju: simulated, expect: {container: {ran: [nginx -t], signals: [HUP]}}}

  - {juju: simulated, pebble: {command: nginx -t, exits: {output: "configuration file /etc/noticeboard/nginx.conf test failed"}}}
  - config: {expires: soon}
  - expect:
      status: blocked
      message: [command check, test failed]
      container: {started: [], files: {/etc/noticeboard/nginx.conf: {contains: expires 5m}}}
  # Only the simulated Juju always elects unit 0.
  - {juju: simulated, expect: {unit: 1, status: waiting, message: leader}}
  - expect: {unit: 1, container: {files: {/etc/noticeboard/nginx.conf: {contains: expires 5m}}}}
  - {juju: simulated, pebble: {command: nginx -t}}
  - config: {expires: 1h}
  - expect: {status: active}
  - expect: {unit: 1, status: active, container: {files: {/etc/noticeboard/nginx.conf: {contains: expires 1h}}}}

  - action: {name: rotate, params: {name: tls}}
  - expect: {container: {started: []}}
  - update-status
  - expect: {status: active, wrote: []}

  # An invalid option keeps nothing down.
  - config: {port: 0}
  - restart-container
  - expect: {status: blocked, message: port, container: {services: {server: active}}}
  - replace-pod: {unit: 1}
  - expect: {unit: 1, status: blocked, container: {services: {server: active}}}

  # The volume may outlive the application, and so do the values that it may need.
  - remove
  - expect: {present: [Secret/kubecharm.noticeboard.generated]}
