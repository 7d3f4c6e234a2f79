"""Typed resources, names and errors that every tier shares."""
