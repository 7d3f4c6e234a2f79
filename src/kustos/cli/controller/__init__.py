"""The controller's flags, and the manifests that install it."""
