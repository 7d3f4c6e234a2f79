"""Finds the certificate authorities that this machine trusts."""

import os
import ssl
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# Where the distributions keep their bundle. The last is where this Python's OpenSSL expects it, as on macOS.
BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
    ssl.get_default_verify_paths().openssl_cafile,
)
FOLDERS = ("/etc/ssl/certs", "/etc/pki/tls/certs")


def system_roots() -> bytes:
    """Returns one bundle and every file in the certificate folders, as PEM.

    OpenSSL would look in a folder only for names that `openssl rehash` made, and a mounted file has no such name.
    """
    bundle, folders = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    files = [Path(bundle)] if bundle else [Path(name) for name in BUNDLES if os.access(name, os.R_OK)][:1]
    for folder in filter(None, folders.split(":") if folders else FOLDERS):
        with suppress(OSError):
            files += sorted(Path(folder).iterdir())
    return read_files(files)


def read_files(paths: Iterable[Path]) -> bytes:
    """Joins the files' contents, and passes over whatever is not a readable file."""
    contents = []
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                contents.append(path.read_bytes())
    return b"\n".join(dict.fromkeys(contents))
