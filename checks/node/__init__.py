"""A real one-node Kubernetes, sealed in namespaces of its own. See docs/real-node.md."""
