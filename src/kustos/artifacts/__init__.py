"""Sources' artifacts: downloaded and verified once, and shared by all who use them."""

from kustos.artifacts.store import ArtifactStore, Unpacked

__all__ = ["ArtifactStore", "Unpacked"]
