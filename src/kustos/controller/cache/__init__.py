"""What the controller keeps in memory between reconciliations. Losing it costs time, never correctness."""
