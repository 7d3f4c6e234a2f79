"""As for the guarantees, the controller runs behind the fault proxy."""

from tests.cluster.cli.conftest import _logging_as_it_was, kustos, kustos_as  # noqa: F401
from tests.cluster.guarantees.conftest import alerts, module_proxy, proxy, receiver, shared_controller  # noqa: F401
