"""Waits for objects to become healthy, or to go."""
