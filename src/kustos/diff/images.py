"""The container images that objects name, and which of them a change replaces."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from kustos.api.meta import Json

_NO_IMAGES = ("ConfigMap", "Secret", "CustomResourceDefinition")
_KEYS = ("image", "imageName")


class ImageChange(NamedTuple):
    """One side is empty for an image that comes or goes."""

    before: str
    after: str

    def __str__(self) -> str:
        if self.before and self.after:
            return f"{self.before} -> {self.after}"
        return f"{self.after} (added)" if self.after else f"{self.before} (removed)"


def image_changes(before: Json | None, after: Json | None) -> tuple[ImageChange, ...]:
    """Pairs an old image with a new one of the same repository, or else with the only one that is left."""
    old, new = (set(_images(obj)) if obj and obj.get("kind") not in _NO_IMAGES else set() for obj in (before, after))
    waiting = defaultdict(list)
    for image in sorted(old - new):
        waiting[_repository(image)].append(image)
    changes, added = [], []
    for image in sorted(new - old):
        if earlier := waiting[_repository(image)]:
            changes.append(ImageChange(earlier.pop(0), image))
        else:
            added.append(image)
    removed = [image for group in waiting.values() for image in group]
    if len(removed) == len(added) == 1:
        return (*changes, ImageChange(removed[0], added[0]))
    return (*changes, *(ImageChange(each, "") for each in removed), *(ImageChange("", each) for each in added))


def _repository(image: str) -> str:
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]


def _images(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _images(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _KEYS and (image := _spelled(item)):
                yield image
            elif key not in ("labels", "annotations", "matchLabels"):
                yield from _images(item)


def _spelled(value: Any) -> str:
    """Reads a container's image, an image volume, or the parts into which the values of most charts split one."""
    match value:
        case str(image) | {"reference": str(image)}:
            return image
        case {"repository": str(name)}:
            parts = (
                ("{}/", value.get("registry")),
                ("{}", name),
                (":{}", value.get("tag")),
                ("@{}", value.get("digest")),
            )
            return "".join(form.format(part) for form, part in parts if part)
    return ""
