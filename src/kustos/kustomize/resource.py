"""An object under construction, and the names that it has had."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kustos.api.objects import Site
from kustos.kustomize.context import Context
from kustos.kustomize.edit import describe, is_absent, is_empty, string, string_map, value_text, write_text
from kustos.kustomize.errors import BuildError
from kustos.yamlio import YamlError
from kustos.yamlio.nodes import DoubleQuoted, FlowMapping, Node, SingleQuoted, from_plain, text_of, to_plain
from kustos.yamlio.reader import load_nodes

CLUSTER = "_non_namespaceable_"  # the scope of cluster-wide kinds; selectors can see this word

LOCAL_CONFIG = "config.kubernetes.io/local-config"
INTERNAL = "internal.config.kubernetes.io/"
_EARLIER = (INTERNAL + "previousKinds", INTERNAL + "previousNames", INTERNAL + "previousNamespaces")
_PREFIXES = INTERNAL + "prefixes"
_SUFFIXES = INTERNAL + "suffixes"
ALLOW_NAME_CHANGE = INTERNAL + "allowNameChange"
ALLOW_KIND_CHANGE = INTERNAL + "allowKindChange"
BEHAVIOR = INTERNAL + "generatorBehavior"
NEEDS_HASH = INTERNAL + "needsHashSuffix"
FROM_HELM = INTERNAL + "helm-generated"
FILE_POSITION = ("config.kubernetes.io/path", "config.kubernetes.io/index", "config.k8s.io/id")
_HISTORY = (*_EARLIER, _PREFIXES, _SUFFIXES)
_OPTIONS = (ALLOW_NAME_CHANGE, ALLOW_KIND_CHANGE, BEHAVIOR, NEEDS_HASH)
_UNUSED = [
    INTERNAL + name for name in ("refBy", "path", "index", "id", "seqindent", "annotations-migration-resource-id")
]
BUILD_ANNOTATIONS = frozenset((*_HISTORY, *_OPTIONS, *_UNUSED, *FILE_POSITION, FROM_HELM))
# A role's name may hold a comma, which is also the separator in the history. No name may hold a percent sign.
_ESCAPED_COMMA = "%2C"


class Id(NamedTuple):
    """An object's identity. `scope` is the namespace, "default" for none, or CLUSTER."""

    group: str
    version: str
    kind: str
    name: str
    scope: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.scope == CLUSTER else f"{self.kind} {self.scope}/{self.name}"


class History(NamedTuple):
    """Earlier (kind, name, scope) triples, oldest first, and the affixes added so far.

    It is stored in the annotations, under kustomize's keys and in its format. A patch or a replacement can drop, read
    or copy them, and a copy in a Pod template must equal kustomize's, or switching between the two restarts the Pods.
    """

    identities: tuple[tuple[str, str, str], ...] = ()
    prefixes: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()


_NOTHING: dict[str, Node] = {}


def split_api_version(api_version: str) -> tuple[str, str]:
    group, slash, version = api_version.partition("/")
    return (group, version) if slash else ("", group)


class Resource:
    __slots__ = ("_is_cluster_scoped", "doc", "line", "patches", "source", "var_names")

    def __init__(self, doc: dict[str, Node], context: Context, source: str, line: int | None = None) -> None:
        self.doc = doc
        self.source = source
        self.line = line
        self.patches: tuple[Site, ...] = ()
        self.var_names: tuple[str, ...] = ()
        self._is_cluster_scoped: Callable[[str, str], bool] = context.schema.is_cluster_scoped

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}:{self.line}"
        name = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.kind} {name} ({place})"

    def error(self, problem: object) -> BuildError:
        return BuildError(f"{self}: {problem}")

    @property
    def sites(self) -> tuple[Site, ...]:
        return Site(self.source, self.line or 0), *self.patches

    @property
    def api_version(self) -> str:
        return value_text(self.doc.get("apiVersion"))

    @property
    def kind(self) -> str:
        return value_text(self.doc.get("kind"))

    @property
    def gvk(self) -> tuple[str, str, str]:
        return *split_api_version(self.api_version), self.kind

    @property
    def name(self) -> str:
        return value_text(self._meta("name"))

    @property
    def namespace(self) -> str:
        return value_text(self._meta("namespace"))

    @property
    def id(self) -> Id:
        api_version, kind = self.api_version, self.kind
        scope = CLUSTER if self._is_cluster_scoped(api_version, kind) else self.namespace or "default"
        return Id(*split_api_version(api_version), kind, self.name, scope)

    @property
    def history(self) -> History:
        return History(self._earlier(), tuple(self._listed(_PREFIXES)), tuple(self._listed(_SUFFIXES)))

    def ids(self) -> list[Id]:
        """Returns every identity that the object has had: the original first, the current last."""
        current = self.id
        return [*(Id(current.group, current.version, *earlier) for earlier in self._earlier()), current]

    def original_gvk(self) -> tuple[str, str, str]:
        earlier = self._earlier()
        return *split_api_version(self.api_version), earlier[0][0] if earlier else self.kind

    def remember(self, prefix: str = "", suffix: str = "") -> None:
        """Notes the current identity before a change, so that patches and references can still find the object."""
        _, _, kind, name, scope = self.id
        added = dict(zip(_EARLIER, (kind, name.replace(",", _ESCAPED_COMMA), scope), strict=True))
        if prefix:
            added[_PREFIXES] = prefix
        if suffix:
            added[_SUFFIXES] = suffix
        notes = self._mapping(self.metadata(), "annotations")
        for key, value in added.items():
            notes[key] = SingleQuoted(f"{text_of(notes[key])},{value}" if key in notes else value)

    def metadata(self) -> dict[str, Node]:
        return self._mapping(self.doc, "metadata")

    def rename(self, name: str) -> None:
        write_text(self.metadata(), "name", name)

    def set_namespace(self, namespace: str) -> None:
        if namespace:
            write_text(self.metadata(), "namespace", namespace)
        else:
            self.metadata().pop("namespace", None)

    def labels(self) -> dict[str, str]:
        return string_map(self._meta("labels"))

    def annotations(self) -> dict[str, str]:
        return string_map(self._meta("annotations"))

    def annotation_nodes(self) -> dict[str, Node]:
        found = self._meta("annotations")
        return found if isinstance(found, dict) else _NOTHING

    def annotation(self, key: str) -> str:
        return text_of(self.annotation_nodes().get(key))

    def annotate(self, key: str, value: Node) -> None:
        self._mapping(self.metadata(), "annotations")[key] = value

    def set_labels(self, labels: dict[str, str]) -> None:
        self._set_strings("labels", labels)

    def set_annotations(self, annotations: dict[str, str]) -> None:
        self._set_strings("annotations", annotations)

    def plain(self, *, keep_unquoted: bool = False) -> dict[str, Any]:
        try:
            result: dict[str, Any] = to_plain(self.doc, keep_unquoted=keep_unquoted)
        except YamlError as error:
            raise (BuildError(str(error)) if error.file else self.error(f"{self._bad_field()}: {error}")) from None
        return result

    def validate(self) -> None:
        if not self.kind or not (self.name or self.kind.endswith("List")):
            place = self.source if self.line is None else f"{self.source}:{self.line}"
            raise BuildError(f"{place}: {f'the {self.kind} has no metadata.name' if self.kind else 'kind is missing'}")

    def _earlier(self) -> tuple[tuple[str, str, str], ...]:
        notes = self.annotation_nodes()
        if _EARLIER[1] not in notes:
            return ()
        return _identities(*[str(text_of(notes.get(key))) for key in _EARLIER])

    def _listed(self, key: str) -> list[str]:
        notes = self.annotation_nodes()
        return text_of(notes[key]).split(",") if key in notes else []

    def _bad_field(self) -> str:
        steps, node = [], self.doc
        while isinstance(node, (dict, list)):
            children = node.items() if isinstance(node, dict) else enumerate(node)
            step, node = next((step, child) for step, child in children if not _is_printable(child))
            steps.append(str(step))
        return ".".join(steps)

    def _meta(self, field: str) -> Node:
        metadata = self.doc.get("metadata")
        return metadata.get(field) if isinstance(metadata, dict) else None

    def _mapping(self, parent: dict[str, Node], field: str) -> dict[str, Node]:
        found = parent.get(field)
        if not isinstance(found, dict):
            if not is_empty(found) and (isinstance(found, list) or field == "metadata"):
                raise self.error(f"{field} must be a mapping, not {describe(found)}")
            found = parent[field] = {}
        return found

    def _set_strings(self, field: str, values: dict[str, str]) -> None:
        if values:
            self.metadata()[field] = {key: string(value) for key, value in values.items()}
        else:
            self.metadata().pop(field, None)


def _identities(kinds: str, names: str, scopes: str) -> tuple[tuple[str, str, str], ...]:
    unescaped = [name.replace(_ESCAPED_COMMA, ",") for name in names.split(",")]
    return tuple(zip(kinds.split(","), unescaped, scopes.split(","), strict=False))


def behavior_note(behavior: str) -> dict[str, str]:
    """Returns the annotation that says how a generated object joins the others."""
    return {BEHAVIOR: behavior if behavior in ("create", "merge", "replace") else "unspecified"}


def _is_printable(node: Node) -> bool:
    try:
        to_plain(node)
    except YamlError:
        return False
    return True


def read_resources(data: bytes | str, name: str, context: Context) -> list[Resource]:
    """Returns the objects in a file. The items of a list come after the file's other objects."""
    documents = load_nodes(data, name, context.spend)
    if len(documents) > 1 and isinstance(data, bytes) and _hides_separators(data):
        context.warn(f"{name}: kustomize would read only the first document; save the file as UTF-8, with LF or CRLF")
    if len(documents) == 1 and _is_sole_list(documents[0][1], data):
        line, wrapper = documents[0]
        items = wrapper.get("items")
        documents = [(line, item) for item in items] if isinstance(items, list) else []
    resources = []
    for line, doc in documents:
        if is_empty(doc):
            continue
        if not isinstance(doc, dict):
            raise BuildError(f"{name}:{line}: expected a Kubernetes object, but found {describe(doc)}")
        context.count_objects(1)
        resource = Resource(doc, context, name, line)
        resource.validate()
        if not resource.kind.endswith("List") or "items" not in doc:
            resources.append(resource)
        elif isinstance(doc["items"], list):
            documents += [(line, _as_json(item)) for item in resource.plain(keep_unquoted=True)["items"]]
        elif not is_absent(doc["items"]):
            raise resource.error("items must be a list")
    return resources


def _hides_separators(data: bytes) -> bool:
    """Whether kustomize would miss the file's document separators.

    Kustomize looks for `---` lines in the raw bytes, and so finds none in UTF-16 or after a lone CR.
    """
    return b"\n---" not in data


def _is_sole_list(doc: Node, data: bytes | str) -> bool:
    """Whether a list is the file's only document.

    Such a list's items keep their spelling; those of any other go through JSON.
    """
    if not isinstance(doc, dict) or doc.get("kind") not in ("List", "ResourceList"):
        return False
    separated = "\n---" in data if isinstance(data, str) else b"\n---" in data
    return not separated and ("items" in doc or "functionConfig" in doc)


def _as_json(value: Any) -> Node:
    if isinstance(value, dict):
        return FlowMapping({key: _as_json(item) for key, item in value.items()})
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    return DoubleQuoted(value) if type(value) is str else from_plain(value)
