"""Compares what kustos would do with what another controller has done, for `kustos preflight` and `--shadow`."""
