"""Renders releases side by side."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.api.scopes import Scopes
from kustos.charts.capabilities import apis_asked_for, apis_of, builtin_apis
from kustos.charts.chart import Chart
from kustos.charts.downloads import Downloads
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.generated import steady
from kustos.charts.helm import Helm
from kustos.charts.install import Role, installed
from kustos.charts.model import RELEASE_KIND, HelmRelease
from kustos.charts.origins import Origin
from kustos.charts.values import Values

_DOWNLOADS_AT_ONCE = 8
_READS_CLOCK = re.compile(rb"\{\{[^}]*\bnow\b")


@dataclass(frozen=True, slots=True)
class Recipe:
    """All that decides a release's objects, apart from the cluster."""

    release: HelmRelease
    origin: Origin
    values: Values


@dataclass(slots=True, eq=False)
class Release:
    """One HelmRelease and what became of it. With `unchecked` or `failure` set, its objects are not known."""

    ref: ObjectRef
    cluster: str = ""
    """Where its objects go, named as a Unit's `target_cluster` is."""
    recipe: Recipe | None = None
    objects: list[DesiredObject] = field(default_factory=list)
    roles: dict[ObjectRef, Role] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)
    warnings: list[str] = field(default_factory=list)
    unchecked: str = ""
    failure: str = ""
    """Why it would fail in the cluster too."""
    guessed: bool = False
    """Some of its values are stand-ins, so a fault of its objects may be theirs."""
    second_render: dict[ObjectRef, Json] = field(default_factory=dict)
    """Its immutable objects as `Charts.render_immutables_again` has found them, which shows what is generated."""

    @property
    def title(self) -> str:
        return f"HelmRelease {self.ref.key}"

    @property
    def unfollowed(self) -> list[DesiredObject]:
        """The Kustomizations and HelmReleases that the chart makes, whose own objects are not rendered."""
        return [each for each in self.objects if each.ref.group_kind in (KUSTOMIZATION_KIND, RELEASE_KIND)]


@dataclass(frozen=True, slots=True)
class Capabilities:
    apis: frozenset[str]
    scopes: Scopes

    @classmethod
    def of(cls, objects: Sequence[DesiredObject]) -> "Capabilities":
        return cls(builtin_apis() | apis_of(objects), Scopes(objects))


class Charts:
    """Serves one run of a command, in which each index and each chart is fetched once."""

    def __init__(self, program: Callable[[], Path], kube_version: str, cache: Path) -> None:
        self._downloads = Downloads(cache)
        self._helm = Helm(lambda: self._downloads.once("helm", program), kube_version)
        self._used: dict[Release, tuple[Chart, Capabilities]] = {}
        self._last_render = 0.0

    def expand(self, releases: Iterable[Release], others: Sequence[DesiredObject]) -> None:
        """Fills in the releases of one cluster, which has the objects `others` besides."""
        charts: dict[Release, Chart] = {}

        def load(release: Release) -> None:
            if release.recipe:
                charts[release] = release.recipe.origin.load(self._downloads)

        _each(load, list(releases), _DOWNLOADS_AT_ONCE)
        known = Capabilities.of(others)
        self._render_all(charts, known)
        # One chart may look for another's CRDs, or use their kinds.
        fuller = Capabilities.of([*others, *(each for release in charts for each in release.objects)])
        new = fuller.apis - known.apis
        again = {
            release: chart
            for release, chart in charts.items()
            if (new and new & apis_asked_for(chart.templates()))
            or any(fuller.scopes.is_namespaced(each.ref) == (not each.ref.namespace) for each in release.objects)
        }
        self._render_all(again, fuller)

    def steady(self, releases: Collection[Release]) -> None:
        """Renders expanded releases again, and replaces what comes out differently with a fixed word."""
        rendered = [each for each in releases if each.objects]
        if any(_READS_CLOCK.search(text) for each in rendered for text in self._used[each][0].templates()):
            time.sleep(max(0.0, self._last_render + 1 - time.monotonic()))

        def compare(release: Release) -> None:
            second = self._objects(release, *self._used[release])
            if [obj["kind"] for _, obj in second] != [each.ref.kind for each in release.objects]:
                release.warnings.append("the chart makes other objects on each render")
                return
            pairs = zip(release.objects, second, strict=True)
            _fill(release, [(role, steady(first.decode(), obj)) for first, (role, obj) in pairs])

        _each(compare, rendered, os.cpu_count() or 1)

    def render_immutables_again(self, releases: Iterable[Release]) -> None:
        """Sets `second_render` of each expanded release that has objects which cannot be updated."""

        def render(release: Release) -> None:
            objects = (obj for _, obj in self._objects(release, *self._used[release]))
            release.second_render = {ObjectRef.of(obj): obj for obj in objects if _is_immutable(obj)}

        chosen = [each for each in releases if any(_is_immutable(obj.decode()) for obj in each.objects)]
        _each(render, chosen, os.cpu_count() or 1)

    def _render_all(self, charts: Mapping[Release, Chart], known: Capabilities) -> None:
        _each(lambda release: self._render(release, charts[release], known), list(charts), os.cpu_count() or 1)
        if charts:
            self._last_render = time.monotonic()

    def _render(self, release: Release, chart: Chart, known: Capabilities) -> None:
        assert release.recipe
        release.failure, release.unchecked, release.warnings = "", "", list(release.recipe.values.unknown)
        try:
            objects = self._objects(release, chart, known)
        except ReleaseFailed as failure:
            # The cluster may have CRDs that the repository does not show, and some charts fail without them.
            assumed = {each for each in apis_asked_for(chart.templates()) - known.apis if not _is_builtin(each)}
            known = Capabilities(known.apis | assumed, known.scopes)
            try:
                if not assumed:
                    raise
                objects = self._objects(release, chart, known)
            except ReleaseFailed:
                if release.guessed:
                    raise Unavailable(
                        f"it does not render without values that only the cluster knows: {failure}"
                    ) from None
                raise failure from None
            release.warnings.append(f"the chart renders only if the cluster has some of {', '.join(sorted(assumed))}")
        self._used[release] = chart, known
        _fill(release, objects)

    def _objects(self, release: Release, chart: Chart, known: Capabilities) -> list[tuple[Role, Json]]:
        recipe = release.recipe
        assert recipe
        manifests = self._helm.template(chart, recipe.release, recipe.values.values, known.apis)
        return installed(recipe.release, manifests, known.scopes)


def _is_immutable(obj: Json) -> bool:
    return obj["kind"] == "Job" or obj.get("immutable") is True


def _is_builtin(api: str) -> bool:
    group = api.partition("/")[0]
    return "." not in group or any(each.startswith(f"{group}/") for each in builtin_apis())


def _fill(release: Release, objects: list[tuple[Role, Json]]) -> None:
    release.objects = [DesiredObject.of(obj) for _, obj in objects]
    release.roles = {each.ref: role for each, (role, _) in zip(release.objects, objects, strict=True)}


def _each(work: Callable[[Release], None], releases: Sequence[Release], threads: int) -> None:
    """Records an error in its release, and goes on with the rest."""

    def attempt(release: Release) -> None:
        try:
            work(release)
        except Unavailable as error:
            release.objects, release.unchecked = [], release.masker.mask(str(error))
        except ReleaseFailed as error:
            release.objects, release.failure = [], release.masker.mask(str(error))

    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(attempt, releases))
    finally:
        pool.shutdown(cancel_futures=True)
