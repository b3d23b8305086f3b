"""Checks in which containers really run. See docs/testing.md.

A check takes the fixture `bench` and no other. Checks run together, except those marked `alone`.

To use another cluster than the checks' own node, which is the only one that has been tried:

    export KUBECHARM_CHECKS_KUBECONFIG=$HOME/.kube/config
    export KUBECHARM_CHECKS_LOAD_IMAGE="kind load image-archive"

The second is a command that loads the OCI archive named after it. Use a throw-away cluster: the
checks install CRDs, and load dummy images under real names such as nginx:1.27. They need kubectl,
and apt-get for busybox and socat. The check of hooks in a pod mounts a temporary folder and the
executable by hostPath, so the node must have both at the same paths. For kind, that takes
extraMounts.
"""
