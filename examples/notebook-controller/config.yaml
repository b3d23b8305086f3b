options:
  image:
    type: string
    default: registry.example/notebook-controller:1
    description: The controller's image, which `kubecharm pack --image` makes of this folder.
  add-fsgroup:
    type: boolean
    default: true
    description: Whether a pod without a securityContext gets fsGroup 100.
  use-istio:
    type: boolean
    default: false
    description: Whether each notebook gets a VirtualService.
  istio-gateway:
    type: string
    default: kubeflow/kubeflow-gateway
    description: The gateway of each VirtualService.
  istio-host:
    type: string
    default: "*"
    description: The host of each VirtualService.
  cluster-domain:
    type: string
    default: cluster.local
    description: The DNS domain in each VirtualService's destination.
  enable-culling:
    type: boolean
    default: false
    description: Whether idle notebooks are stopped.
  cull-idle-time:
    type: float
    default: 1440.0
    description: The minutes without activity after which a notebook is stopped.
  idleness-check-period:
    type: float
    default: 1.0
    description: The minutes between two probes of a notebook.
  image-registry:
    type: string
    default: ""
    description: A registry to pull the controller's image from. Notebooks keep their images.
  patches:
    type: string
    default: ""
    description: YAML to merge into the controller's own objects, each picked by its kind and name.
