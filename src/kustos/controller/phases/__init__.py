"""The steps of a reconciliation. Each takes values, and returns a frozen value."""
