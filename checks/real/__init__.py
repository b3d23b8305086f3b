"""Checks in which containers really run. See docs/testing.md."""
