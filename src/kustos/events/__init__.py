"""Kubernetes Events and notifications, sent off the reconcile path."""

from kustos.events.recorder import Recorder

__all__ = ["Recorder"]
