"""Finds out what other Kustomizations are about to apply, before anything is deleted."""
