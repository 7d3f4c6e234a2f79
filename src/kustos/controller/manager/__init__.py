"""The controller's process: its wiring, what triggers a reconciliation, leader election and probes."""
