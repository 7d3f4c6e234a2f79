"""Why a release has no objects."""


class Unavailable(Exception):
    """The chart cannot be had here, which says nothing about the cluster. The release is left unchecked."""


class ReleaseFailed(Exception):
    """The release would fail in the cluster too."""
