"""Decides from a live object whether it is healthy. Pure: the caller does the reading and the waiting."""

from kustos.health.expression import EvaluationError, Expression
from kustos.health.rules import HealthRules
from kustos.health.status import HealthStatus, State

__all__ = ["EvaluationError", "Expression", "HealthRules", "HealthStatus", "State"]
