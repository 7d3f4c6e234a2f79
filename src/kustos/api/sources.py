"""The part of Flux's sources that a Kustomization reads."""

from kustos.api.meta import Condition, Key, Model, ObjectMeta
from kustos.api.names import ORIGIN_REVISION

SOURCE_PLURALS = {
    "GitRepository": "gitrepositories",
    "OCIRepository": "ocirepositories",
    "Bucket": "buckets",
    "ExternalArtifact": "externalartifacts",
}


class Artifact(Model, frozen=True):
    url: str = ""
    revision: str = ""
    digest: str = ""
    size: int | None = None
    metadata: dict[str, str] | None = None

    @property
    def origin_revision(self) -> str:
        return (self.metadata or {}).get(ORIGIN_REVISION, "")


class SourceStatus(Model, frozen=True):
    artifact: Artifact | None = None
    conditions: tuple[Condition, ...] = ()


class Source(Model, frozen=True):
    metadata: ObjectMeta
    status: SourceStatus = SourceStatus()

    @property
    def key(self) -> Key:
        return self.metadata.key
