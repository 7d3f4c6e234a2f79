"""Reads a cluster as the user, and explains the state of its Kustomizations."""
