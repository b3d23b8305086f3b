"""Plays scenarios on a real Juju controller."""
