options:
  image:
    type: string
    default: registry.example/data-science-cluster:1
    description: The controller's image, which `kubecharm pack --image` makes of this folder.
  components-folder:
    type: string
    default: /opt/manifests
    description: |
      Where the controller finds the site's components, each in a folder of
      its name. One there takes the place of a shipped one.
  component-config:
    type: string
    default: ""
    description: |
      YAML that gives components their options, by name. For example:

      workbenches: {image: registry.example/notebook-controller:2}
  allow-uninstall:
    type: boolean
    default: false
    description: |
      Whether a ConfigMap in the controller's namespace that is labelled
      api.openshift.com/addon-managed-odh-delete=true uninstalls the platform.
  removal-policy:
    type: string
    default: keep-data
    description: |
      What may be deleted when a component, the platform or this charm goes.

      keep-data: everything but volumes, and namespaces and CRDs that hold something.
      delete-all: those too. A component's CRDs stay even so.
      keep-all: nothing; a removed component keeps running.
  image-registry:
    type: string
    default: ""
    description: A registry to pull the controller's image from. Components keep their images.
  patches:
    type: string
    default: ""
    description: YAML to merge into the controller's own objects, each picked by its kind and name.
