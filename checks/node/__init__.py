"""A real one-node Kubernetes, sealed in namespaces of its own. See docs/testing.md."""
