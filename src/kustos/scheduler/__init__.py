"""Decides which Kustomization runs when."""

from kustos.scheduler.runner import Scheduler, Turn
from kustos.scheduler.schedule import PARK, Next, Priority, State

__all__ = ["PARK", "Next", "Priority", "Scheduler", "State", "Turn"]
