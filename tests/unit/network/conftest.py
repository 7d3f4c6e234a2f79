import os

import pytest

from kustos.network import roots, tls

FOREIGN = ("SSL_CERT", "REQUESTS_", "CURL_", "AWS_", "AZURE_", "GOOGLE_", "VAULT_", "SOPS_", "KUBE", "SOURCE_")


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    """No proxy, no cloud settings, and `certs` in place of /etc/ssl/certs."""
    for name in list(os.environ):
        if name.startswith(FOREIGN) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    (tmp_path / "certs").mkdir()
    monkeypatch.setattr(roots, "BUNDLES", ())
    monkeypatch.setattr(roots, "FOLDERS", (str(tmp_path / "certs"),))
    tls._system_tls.cache_clear()
    yield
    tls._system_tls.cache_clear()
