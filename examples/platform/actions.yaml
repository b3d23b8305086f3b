stop-pod:
  description: Kills the main process of a workflow's pod, and waits until its sidecar has finished. The pod stays.
  params:
    pod: {type: string, description: The pod's name.}
    folder: {type: string, default: /run/workflow, description: Where the main container keeps the file .ax_pid.}
  required: [pod]
