"""Checks in which containers really run. See docs/real-node.md."""
