options:
  version: {type: string, default: 1.0.0, description: The tag of every image.}
  registry: {type: string, default: registry.example.com, description: Where the images are.}
  registry-auth:
    type: string
    default: ""
    description: For a private registry, `user:password` in base64.
  trusted-cidrs:
    type: string
    default: ""
    description: The networks that may reach the gateway, with commas between them. Empty means all.
  monitor-image:
    type: string
    default: ""
    description: What `kubecharm pack --image` made of this charm. With it, out-of-memory kills are reported.
  volume-size: {type: string, default: 10Gi, description: The size that the database's volume is created with.}

  region: {type: string, default: us-west-2, description: The cloud's region.}
  variable-group: {type: string, default: "", description: The node group that mixes spot and on-demand nodes.}
  spot-group: {type: string, default: "", description: The group of spot nodes.}
  on-demand-group:
    type: string
    default: workers
    description: The group of on-demand nodes. Of the three groups, the first that is set is scaled.
  spot-instances:
    type: string
    default: none
    description: Which groups may use spot nodes. One of `none`, `partial` (the variable group) and `all`.
  node-cpu: {type: string, default: "2", description: A worker node's cores.}
  node-memory: {type: string, default: 8Gi, description: A worker node's memory.}
  min-nodes: {type: int, default: 3, description: "The fewest nodes, system nodes included."}
  max-nodes: {type: int, default: 20, description: "The most nodes, system nodes included."}
  system-nodes: {type: int, default: 2, description: The nodes that are outside the scaled group.}

  removal-policy:
    type: string
    default: keep-data
    description: One of `keep-data`, `delete-all` and `keep-all`. The database's volume stays under each.
