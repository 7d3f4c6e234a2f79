"""Renders live Kustomizations from a local copy of their source."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.api.kustomization import Kustomization, PostBuild
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.cli.work_tree import enclosing_work_tree
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.diff.repository.sources import SourceTree
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import SOURCES
from kustos.kustomize.remote import RemoteLoader
from kustos.render import Rendered
from kustos.render.pipeline import Offline, build_path, render
from kustos.sops import WrappedKey
from kustos.tree import TreeError
from kustos.tree.sourceignore import SourceIgnore


def locate(folder: Path, spec_path: str) -> tuple[Path, str]:
    """Returns the root of the source, and the path to build in it."""
    folder, parts = folder.resolve(), PurePosixPath(build_path(spec_path)).parts
    if not parts or folder.parts[-len(parts) :] == parts:
        return Path(*folder.parts[: len(folder.parts) - len(parts)]), "/".join(parts)
    if folder.joinpath(*parts).is_dir():
        return folder, "/".join(parts)
    root = enclosing_work_tree(folder)
    return root, folder.relative_to(root).as_posix()


async def source_spec(client: Client, ks: Kustomization) -> Json:
    """Returns the spec of a Kustomization's source. Empty where it cannot be read."""
    kind, key = ks.source_key
    with contextlib.suppress(KubeError, KeyError):
        return dict((await client.get(SOURCES[kind], key))["spec"])
    return {}


@dataclass(frozen=True)
class LocalFiles:
    ks: Kustomization
    root: Path
    path: str
    ignore: SourceIgnore
    reader: RenderInputsReader
    remote: RemoteLoader

    @classmethod
    def of(
        cls, ks: Kustomization, folder: Path, ignore: str, client: Client, settings: Settings, remote: RemoteLoader
    ) -> "LocalFiles":
        root, path = locate(folder, ks.spec.path)
        reader = RenderInputsReader(client, Credentials(client, settings.credentials), settings)
        # The source's rules are about its own paths.
        rules = SourceIgnore(root, ignore if path == build_path(ks.spec.path) else "")
        return cls(ks, root, path, rules, reader, remote)

    async def render(self) -> Rendered:
        inputs, unwrap = await self.reader.read(self.ks)
        inputs = replace(inputs, spec=replace(inputs.spec, path=self.path))
        loop = asyncio.get_running_loop()

        async def ask(key: WrappedKey) -> bytes:
            assert unwrap
            return await unwrap(key)

        def ask_from_thread(key: WrappedKey) -> bytes:
            return asyncio.run_coroutine_threadsafe(ask(key), loop).result()

        tree = SourceTree(self.root, self.ignore)
        return await asyncio.to_thread(
            render, tree, inputs, remote=self.remote, unwrap=ask_from_thread if unwrap else None
        )

    async def render_sibling(self, other: Kustomization) -> Sequence[DesiredObject] | None:
        """Renders another Kustomization from the same files, or returns None if its folder is not among them.

        Only names matter, so nothing is decrypted, and variables that cannot be read are left as written.
        """
        if other.source_key != self.ks.source_key or not (self.root / build_path(other.spec.path)).is_dir():
            return None
        plain, offline = replace(other.spec, decryption=None), Offline()
        try:
            inputs, _ = await self.reader.read(replace(other, spec=plain))
        except BuildFailed:
            inputs, _ = await self.reader.read(replace(other, spec=replace(plain, post_build=PostBuild())))
            offline = Offline(lambda _, has_default: not has_default)
        try:
            tree, inputs = SourceTree(self.root, self.ignore), replace(inputs, spec=other.spec)
            return (await asyncio.to_thread(render, tree, inputs, remote=self.remote, offline=offline)).objects
        except TreeError as error:
            raise ReconcileError(str(error)) from None
