"""Changes to objects, with secrets hidden."""

import difflib
from dataclasses import dataclass
from enum import StrEnum

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.diff.hiding import hide_pair
from kustos.diff.images import ImageChange, image_changes
from kustos.yamlio import dump


class Action(StrEnum):
    """What would happen to an object. They are in the order shown: what destroys comes first."""

    DELETE = "delete"
    RECREATE = "recreate"
    CHANGE = "change"
    CREATE = "create"
    # Gone from the files, but not to be deleted.
    KEEP = "keep"


@dataclass(frozen=True, slots=True)
class Change:
    action: Action
    ref: ObjectRef
    diff: str
    """Unified, with secrets hidden."""
    owner: str = ""
    """The Kustomization, where several are shown together."""
    note: str = ""
    release: str = ""
    """The HelmRelease whose chart makes the object."""
    images: tuple[ImageChange, ...] = ()

    @classmethod
    def of(
        cls,
        ref: ObjectRef,
        before: Json | None,
        after: Json | None,
        masker: Masker | None,
        *,
        action: Action | None = None,
        owner: str = "",
        note: str = "",
        release: str = "",
    ) -> "Change":
        """Makes a change from an object's two states.

        The values of a Secret are hidden, and the masker's in any object. With no masker, nothing is.
        """
        action = action or (Action.CREATE if before is None else Action.DELETE if after is None else Action.CHANGE)
        sides = (before, after) if masker is None else hide_pair(before, after, masker)
        old, new = (dump(side).splitlines() if side else [] for side in sides)
        lines = list(difflib.unified_diff(old, new, lineterm=""))[2:]
        return cls(
            action, ref, "\n".join(lines if old and new else lines[1:]), owner, note, release, image_changes(*sides)
        )
