"""Decides which Kustomization runs when."""

from kustos.scheduler.runner import Interrupted, Scheduler, Turn
from kustos.scheduler.schedule import PARK, Next, Priority, State

__all__ = ["PARK", "Interrupted", "Next", "Priority", "Scheduler", "State", "Turn"]
