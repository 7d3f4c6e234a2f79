"""A real control plane and a source on loopback, for the demo and the cluster tests."""
