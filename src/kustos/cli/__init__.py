"""Commands, flags and output for people."""
