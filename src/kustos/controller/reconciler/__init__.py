"""One reconciliation from start to end, and the policy that chooses its extensions."""
