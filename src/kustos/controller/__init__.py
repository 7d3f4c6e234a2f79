"""Reconciles Kustomizations."""
