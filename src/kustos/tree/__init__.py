"""A read-only view of a folder that cannot be left, and that records what was looked at."""

from kustos.tree.files import MAX_FILE_BYTES, FileTree, Kind, TreeError
from kustos.tree.index import Index, Observations, Reads

__all__ = ["MAX_FILE_BYTES", "FileTree", "Index", "Kind", "Observations", "Reads", "TreeError"]
