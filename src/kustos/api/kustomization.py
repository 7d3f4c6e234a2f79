"""`kustomize.toolkit.fluxcd.io/v1` Kustomization."""

import msgspec

from kustos.api.duration import LONGEST_DURATION, parse_duration
from kustos.api.meta import Condition, Key, Model, ObjectMeta
from kustos.api.names import READY, REQUESTED_AT
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef

SHORTEST_TIMEOUT = 30.0
HISTORY_SIZE = 5


class LocalReference(Model, frozen=True):
    name: str


class SourceReference(Model, frozen=True):
    kind: str
    name: str
    namespace: str = ""
    api_version: str = ""

    def __str__(self) -> str:
        return f"{self.kind}/{Key(self.namespace, self.name)}"


class Dependency(Model, frozen=True):
    name: str
    namespace: str = ""
    ready_expr: str = ""


class CommonMetadata(Model, frozen=True):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Decryption(Model, frozen=True):
    provider: str
    service_account_name: str = ""
    secret_ref: LocalReference | None = None


class SecretKeyReference(Model, frozen=True):
    name: str
    key: str = ""


class KubeConfigReference(Model, frozen=True):
    config_map_ref: LocalReference | None = None
    secret_ref: SecretKeyReference | None = None


class SubstituteReference(Model, frozen=True):
    kind: str
    name: str
    optional: bool = False


class PostBuild(Model, frozen=True):
    substitute: dict[str, str] | None = None
    substitute_from: tuple[SubstituteReference, ...] = ()
    substitute_strategy: str = ""


class HealthCheck(Model, frozen=True):
    kind: str
    name: str
    namespace: str = ""
    api_version: str = ""


class CustomHealthCheck(Model, frozen=True):
    api_version: str
    current: str
    kind: str = ""
    in_progress: str = ""
    failed: str = ""


class Selector(Model, frozen=True):
    group: str = ""
    version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    annotation_selector: str = ""
    label_selector: str = ""


class Patch(Model, frozen=True):
    patch: str
    target: Selector | None = None


class Image(Model, frozen=True):
    name: str
    new_name: str = ""
    new_tag: str = ""
    digest: str = ""


class IgnoreRule(Model, frozen=True):
    paths: tuple[str, ...]
    target: Selector | None = None


class KustomizationSpec(Model, frozen=True):
    source_ref: SourceReference
    interval: str
    prune: bool
    path: str = ""
    retry_interval: str = ""
    timeout: str = ""
    suspend: bool = False
    force: bool = False
    wait: bool = False
    deletion_policy: str = ""
    service_account_name: str = ""
    kube_config: KubeConfigReference | None = None
    decryption: Decryption | None = None
    depends_on: tuple[Dependency, ...] = ()
    target_namespace: str = ""
    name_prefix: str = ""
    name_suffix: str = ""
    patches: tuple[Patch, ...] = ()
    images: tuple[Image, ...] = ()
    components: tuple[str, ...] = ()
    ignore_missing_components: bool = False
    build_metadata: tuple[str, ...] = ()
    common_metadata: CommonMetadata | None = None
    post_build: PostBuild | None = None
    health_checks: tuple[HealthCheck, ...] = ()
    health_check_exprs: tuple[CustomHealthCheck, ...] = ()
    ignore: tuple[IgnoreRule, ...] = ()


class InventoryEntry(Model, frozen=True):
    id: str
    v: str


class Inventory(Model, frozen=True):
    entries: tuple[InventoryEntry, ...]


class Snapshot(Model, frozen=True):
    digest: str
    first_reconciled: str
    last_reconciled: str
    last_reconciled_duration: str
    last_reconciled_status: str
    total_reconciliations: int
    metadata: dict[str, str] | None = None


class KustomizationStatus(Model, frozen=True):
    # A factory, because a plain default would not be written. Without the field, kstatus takes a Kustomization that
    # has never been applied for ready.
    observed_generation: int = msgspec.field(default_factory=lambda: -1)
    conditions: tuple[Condition, ...] = ()
    last_handled_reconcile_at: str = ""
    last_applied_revision: str = ""
    last_applied_origin_revision: str = ""
    last_attempted_revision: str = ""
    inventory: Inventory | None = None
    history: tuple[Snapshot, ...] = ()

    def condition(self, name: str) -> Condition | None:
        for each in self.conditions:
            if each.type == name:
                return each
        return None

    def is_true(self, name: str) -> bool:
        condition = self.condition(name)
        return condition is not None and condition.status == "True"

    @property
    def entries(self) -> tuple[InventoryEntry, ...]:
        return self.inventory.entries if self.inventory else ()

    @property
    def versions(self) -> dict[str, str]:
        """The inventory, as API versions by id."""
        return {entry.id: entry.v for entry in self.entries}


# The CRD does not require a spec; one without it fails on its source like any other.
_NO_SPEC = KustomizationSpec(SourceReference("", ""), "0s", prune=False)


def _seconds(duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError:  # The CRD's pattern lets through only a duration that is too long to hold.
        return LONGEST_DURATION


class Kustomization(Model, frozen=True):
    metadata: ObjectMeta
    spec: KustomizationSpec = _NO_SPEC
    status: KustomizationStatus = KustomizationStatus()

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*self.key, *KUSTOMIZATION_KIND)

    @property
    def is_deleting(self) -> bool:
        return bool(self.metadata.deletion_timestamp)

    @property
    def has_pending_request(self) -> bool:
        """Whether someone has asked for a reconciliation, as `flux reconcile` does, that has not ended yet."""
        return bool(self.requested_at) and self.requested_at != self.status.last_handled_reconcile_at

    def account(self, default: str) -> str:
        """Returns the name of the ServiceAccount to impersonate, which is in its own namespace. Empty for none."""
        return self.spec.service_account_name or default

    def user(self, default_account: str) -> str:
        """Returns the user to impersonate. Empty for none."""
        account = self.account(default_account)
        return f"system:serviceaccount:{self.metadata.namespace}:{account}" if account else ""

    @property
    def source_key(self) -> tuple[str, Key]:
        """The source's kind and its name."""
        reference = self.spec.source_ref
        return reference.kind, Key(reference.namespace or self.metadata.namespace, reference.name)

    @property
    def handles_secrets(self) -> bool:
        """Whether it decrypts, or takes variables from a Secret, so that any of its values may be secret."""
        references = self.spec.post_build.substitute_from if self.spec.post_build else ()
        return self.spec.decryption is not None or any(each.kind == "Secret" for each in references)

    @property
    def may_have_applied_secrets(self) -> bool:
        """Whether it handles secrets, or has applied objects under an earlier spec, which may have done so."""
        edited = self.status.observed_generation != self.metadata.generation
        return self.handles_secrets or (edited and self.status.inventory is not None)

    @property
    def dependency_keys(self) -> list[Key]:
        return [Key(each.namespace or self.metadata.namespace, each.name) for each in self.spec.depends_on]

    @property
    def requested_at(self) -> str:
        return self.metadata.annotation(REQUESTED_AT) or ""

    @property
    def is_ready(self) -> bool:
        return self.status.observed_generation == self.metadata.generation and self.status.is_true(READY)

    @property
    def interval(self) -> float:
        return _seconds(self.spec.interval)

    @property
    def retry_interval(self) -> float:
        return _seconds(self.spec.retry_interval or self.spec.interval)

    @property
    def timeout(self) -> float:
        wanted = _seconds(self.spec.timeout) if self.spec.timeout else self.interval - SHORTEST_TIMEOUT
        return max(wanted, SHORTEST_TIMEOUT)

    @property
    def deletes_on_finalization(self) -> bool:
        if self.spec.suspend:
            return False
        policy = self.spec.deletion_policy or "MirrorPrune"
        return self.spec.prune if policy == "MirrorPrune" else policy in ("Delete", "WaitForTermination")
