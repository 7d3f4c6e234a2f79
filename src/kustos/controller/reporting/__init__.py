"""Turns what a reconciliation does into status, Events, log lines and the time of the next one."""
