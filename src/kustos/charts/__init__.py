"""HelmReleases, expanded into the objects that helm-controller would install."""
