"""Gives built objects the form in which upstream sends them, so that either controller owns the same fields."""

from kustos.render.normalize.objects import normalize, read_objects

__all__ = ["normalize", "read_objects"]
