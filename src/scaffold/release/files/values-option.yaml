  values:
    type: string
    default: ""
    description: |
      YAML values for the Helm chart, which go over the charm's own. To give a file:

      juju config APP values=@mine.yaml
