"""From a source's files and a Kustomization's spec to the objects to apply."""

import importlib
from typing import TYPE_CHECKING, Any

from kustos.render.model import Rendered, RenderInputs

if TYPE_CHECKING:
    from kustos.render.pipeline import render
    from kustos.render.renderer import Renderer

__all__ = ["RenderInputs", "Rendered", "Renderer", "render"]

# Loaded on use: the controller's process needs no engine, and a worker no asyncio.
_MODULES = {"render": "pipeline", "Renderer": "renderer"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
