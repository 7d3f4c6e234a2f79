"""A thin Kubernetes client: transport, discovery, watches and the lease."""
