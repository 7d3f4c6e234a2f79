"""Bash-style `${var}` expansion, with the meaning that Flux gives it."""

from kustos.envsubst.expand import Expander, UnsetVariable
from kustos.envsubst.syntax import SubstitutionError

__all__ = ["Expander", "SubstitutionError", "UnsetVariable"]
