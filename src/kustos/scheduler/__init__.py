"""Decides which Kustomization runs when."""

from kustos.scheduler.runner import Interrupted, Scheduler, WorkItem
from kustos.scheduler.schedule import NO_REQUEUE, Priority, Requeue, State

__all__ = ["NO_REQUEUE", "Interrupted", "Priority", "Requeue", "Scheduler", "State", "WorkItem"]
