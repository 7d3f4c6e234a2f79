"""What a reconciliation reads beside its source object: the artifact, variables, keys and the target cluster."""
