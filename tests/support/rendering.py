"""Rendering a few files with a spec written as in a manifest."""

import tempfile
from pathlib import Path

import msgspec

from kustos.api.kustomization import KustomizationSpec
from kustos.render import RenderInputs, render
from kustos.tree.pack import PackedTree
from tests.support.archives import pack


def inputs(spec=None, **options):
    required = {"sourceRef": {"kind": "GitRepository", "name": "repo"}, "interval": "1h", "prune": True}
    return RenderInputs("app", "team", msgspec.convert(required | (spec or {}), KustomizationSpec), **options)


def rendered(files, spec=None, *, remote=None, **options):
    with tempfile.TemporaryDirectory() as folder, PackedTree(pack(Path(folder, "pack"), files)[0]) as tree:
        return render(tree, inputs(spec, **options), remote=remote)


def objects(files, spec=None, **options):
    """By name."""
    return {each.ref.name: each.decode() for each in rendered(files, spec, **options).objects}


def config_map(name, value="1"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: '{value}'\n"


def widget(spec, name="w", metadata=""):
    """A custom resource, which keeps whatever it is given. `spec` is YAML."""
    body = "".join(f"  {line}\n" for line in spec.splitlines())
    return f"apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: {name}\n{metadata}spec:\n{body}"
