"""What helm-controller does to a chart's manifests on their way to the cluster."""

import enum
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec

from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.api.scopes import Scopes
from kustos.charts.errors import ReleaseFailed
from kustos.charts.helm import Manifests
from kustos.charts.model import HELM_GROUP, HelmRelease, Kustomize
from kustos.kustomize import BuildError
from kustos.kustomize.engine import build_tree
from kustos.tree import FileTree
from kustos.yamlio import dump

HOOK = "helm.sh/hook"


class Role(enum.Enum):
    MANAGED = "an object of the release"
    HOOK = "a hook"
    CRD = "a CRD from the chart's crds folder"
    NAMESPACE = "the namespace that createNamespace makes"


def annotation(obj: Json, name: str) -> str:
    annotations = obj["metadata"].get("annotations")
    return str(annotations.get(name) or "") if isinstance(annotations, dict) else ""


def installed(release: HelmRelease, manifests: Manifests, scopes: Scopes) -> list[tuple[Role, Json]]:
    """Returns the objects in the order of their installation, but for hooks, which come last."""
    spec, namespace = release.spec, release.release_namespace
    origin = {f"{HELM_GROUP}/name": release.metadata.name, f"{HELM_GROUP}/namespace": release.metadata.namespace}
    hooks = [each for each in manifests.templates if annotation(each, HOOK)]
    plain = [each for each in manifests.templates if not annotation(each, HOOK)]
    if twice := [ref for ref, count in Counter(map(ObjectRef.of, plain)).items() if count > 1]:
        raise ReleaseFailed(f"the chart renders {twice[0]} twice")
    match spec.post_render_strategy:
        case "nohooks":
            objects = [*_post_rendered(plain, release, origin), *hooks]
        case "separate":
            objects = [*_post_rendered(plain, release, origin), *_post_rendered(hooks, release, origin)]
        case _:
            objects = _post_rendered([*plain, *hooks], release, origin)

    result = [(Role.CRD, _with(each, "labels", origin)) for each in manifests.crds if _is_crd(each)]
    if spec.install.create_namespace and spec.target_namespace:
        metadata = {"name": namespace, "labels": {"name": namespace}}
        result.append((Role.NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    own = Scopes(DesiredObject.of(each) for each in (*manifests.crds, *objects) if _is_crd(each))
    ownership = {"meta.helm.sh/release-name": release.release_name, "meta.helm.sh/release-namespace": namespace}
    for obj in objects:
        ref = ObjectRef.of(obj)
        known = [answer for each in (own, scopes) if (answer := each.is_namespaced(ref)) is not None]
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        if known[0] if known else not ref.kind.startswith("Cluster"):
            metadata["namespace"] = str(ref.namespace or namespace)
        obj = obj | {"metadata": metadata}
        if annotation(obj, HOOK):
            result.append((Role.HOOK, obj))
        else:
            obj = _with(_with(obj, "labels", {"app.kubernetes.io/managed-by": "Helm"}), "annotations", ownership)
            result.append((Role.MANAGED, obj))
    return result


def _is_crd(obj: Json) -> bool:
    return ObjectRef.of(obj).group_kind == CRD_KIND


def _post_rendered(objects: list[Json], release: HelmRelease, origin: Mapping[str, str]) -> list[Json]:
    for index, renderer in enumerate(release.spec.post_renderers):
        if renderer.kustomize and objects:
            try:
                objects = _kustomized(objects, renderer.kustomize)
            except BuildError as error:
                raise ReleaseFailed(f"spec.postRenderers[{index}]: {error}") from None
    if common := release.spec.common_metadata:
        objects = [_with(_with(each, "labels", common.labels), "annotations", common.annotations) for each in objects]
    return [_with(each, "labels", origin) for each in objects]


def _kustomized(objects: list[Json], settings: Kustomize) -> list[Json]:
    kustomization = {"resources": ["helm-output.yaml"], "sortOptions": {"order": "fifo"}}
    with tempfile.TemporaryDirectory(prefix="kustos-empty-") as empty:
        tree = FileTree(Path(empty))
        tree.overlay("helm-output.yaml", "---\n".join(map(dump, objects)).encode())
        tree.overlay(
            "kustomization.yaml", dump(kustomization | msgspec.json.decode(msgspec.json.encode(settings))).encode()
        )
        return build_tree(tree, "")


def _with(obj: Json, part: str, added: Mapping[str, str] | None) -> Json:
    if not added:
        return obj
    own = obj["metadata"].get(part) or {}
    if not isinstance(own, dict):
        raise ReleaseFailed(f"the {part} of {ObjectRef.of(obj)} are not a mapping")
    return obj | {"metadata": obj["metadata"] | {part: own | dict(added)}}
