"""Where a field is. Documents carry no positions, so an error finds its line by reading the text again."""

from collections.abc import Sequence
from typing import Any

from yaml import CollectionEndEvent, CollectionStartEvent, MappingStartEvent, SequenceStartEvent, YAMLError
from yaml.cyaml import CBaseLoader

from kustos.yamlio.reader import to_utf8


def line_of(data: bytes, trail: Sequence[str | int]) -> int:
    """Returns the line of the field at the end of the trail, or of the last step that exists.

    Names match in any case.
    """
    next_event: Any = CBaseLoader(to_utf8(data, "")).get_event
    line = 0

    def skip(event: Any) -> None:
        depth = int(isinstance(event, CollectionStartEvent))
        while depth:
            event = next_event()
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)

    try:
        event = [next_event() for _ in range(3)][-1]
        for step in trail:
            if not isinstance(event, SequenceStartEvent if isinstance(step, int) else MappingStartEvent):
                break
            index = 0
            while not isinstance(first := next_event(), CollectionEndEvent):
                event = first if isinstance(step, int) else next_event()
                if step == index if isinstance(step, int) else step.lower() == getattr(first, "value", "").lower():
                    line = first.start_mark.line
                    break
                skip(event)
                index += 1
            else:
                break
    except YAMLError:
        pass
    return line + 1
