"""Events and log lines about one Kustomization, with its secrets masked."""

from collections.abc import Mapping
from typing import Literal

import structlog
from msgspec import Struct, field

from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.events import Recorder

_log = structlog.get_logger()


class Announcer(Struct, frozen=True):
    ks: Kustomization
    recorder: Recorder
    masker: Masker = field(default_factory=Masker)

    def emit(
        self, reason: str, message: str, *, error: bool = False, metadata: Mapping[str, str] | None = None
    ) -> None:
        severity = "error" if error else "info"
        self.recorder.emit(
            self.ks, severity=severity, reason=reason, message=self.masker.mask(message), metadata=metadata
        )

    def log(self, level: Literal["info", "warning", "error"], message: str, **fields: object) -> None:
        """Logs a line. The message is masked, and so is the field `error`."""
        if isinstance(error := fields.get("error"), str):
            fields["error"] = self.masker.mask(error)
        getattr(_log, level)(
            self.masker.mask(message), name=self.ks.key.name, namespace=self.ks.key.namespace, **fields
        )
