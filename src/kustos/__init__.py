"""Flux's kustomize-controller in Python."""

__version__ = "0.1.0"
