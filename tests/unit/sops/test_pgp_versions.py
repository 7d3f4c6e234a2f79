"""Keys of other versions than 4. GnuPG 2.5.18 made the sample, which the 2.2 of many systems cannot do."""

import base64

import pytest

from kustos.sops import SopsError
from kustos.sops.pgp import PgpKeys

# An Ed25519 key of version 4, with a Curve448 subkey of version 5.
THROWAWAY_KEY = base64.b64decode("""
lFgEay6fDxYJKwYBBAHaRw8BAQdAAalSBkeZ9ZR0P9NI0wgO0dVvMv/huWRPZce2ud3XaGUAAQCGz2G4al6m82gLKmqQJsjBi0US6jqCwnuhL55d
rBHpmA/ktA52NUBleGFtcGxlLmNvbYivBBMWCgBXFiEESmb7r1dyohSTA04RzG3oKHeViEAFAmsunw8bFIAAAAAABAAObWFudTIsMi41KzEuMTIs
MiwyAhsDBQsJCAcCAiICBhUKCQgLAgQWAgMBAh4HAheAAAoJEMxt6Ch3lYhALS4BAPHYX9e7Pw5ZFbzsRZRvDGTSuVKtKFMAmZ8Xur7rr2/vAQCb
j5T6QTGI8nGN4x8sy03MEV7CEf6ZYtAYZ7/buPdqCJyOBWsunw8SAAAAQgMrZW8BwIRh7FPU++1lHE96jsd3ie08TPQJGZPc/NkxVeIK0vKwgPkr
dqREqN/mtkNsam+y+2bLki+3XyHBAwEKCQAAAAAAOgG/YBti8CmOtDhIi/D+58MgOrCWbiCrfutSGO9N7rH8z8PQwUAGdh33IzxKsp5L59xexEJt
IUJ/KN4d0YiUBBgWCgA8FiEESmb7r1dyohSTA04RzG3oKHeViEAFAmsunw8bFIAAAAAABAAObWFudTIsMi41KzEuMTIsMiwyAhsMAAoJEMxt6Ch3
lYhAgM4A/2gVqvKP1BfJsZNyq+ZxLRCtYGQ4U3JdlFGVTzNssf+GAP0bidh9Ft+U2rHVaBhRDtOiv9zO0v3c8Zk7pycealXvAw==
""")
MESSAGE = """-----BEGIN PGP MESSAGE-----

hHUDkZGLBaAzFbwSAb4sTDH5iSL2jlzp0SGlrd8DErHLb9MqXuHPUSHEApRlLqxP9tAWewfEloHLP++jLWUuVWuqk1PmFDASUEaCTBO5FkRVhPWT
it2hVGghBQbeIdfwQXb7pjonH4jRgmykcEU5LOC5DxqUCm7UVwEJAhDZm2cVfLrefQXUbOGvoRDtTupiuaImwYbAawPcbsI8s0u42UQkudEW89m9
NtpSg7gZYBqltQAfOfivPoRo4kHqEq4hLerdKPNTqGnQqXjQiV3gHA==
-----END PGP MESSAGE-----
"""
DATA_KEY = b"0123456789abcdef" * 2


def test_version_5_key_opens_a_data_key():
    assert PgpKeys([THROWAWAY_KEY]).unwrap(MESSAGE) == DATA_KEY


@pytest.mark.parametrize(("version", "algorithm"), [(3, 1), (5, 8), (6, 25)], ids=["old RSA", "Kyber", "X25519"])
def test_key_that_we_cannot_read_is_named_and_spoils_no_other(version, algorithm):
    subkey = bytes([0xC7, 10, version, 0, 0, 0, 0, algorithm, 0, 0, 0, 0])
    unreadable = b"\xc5" + subkey[1:]
    for files in ([unreadable, THROWAWAY_KEY], [unreadable + THROWAWAY_KEY], [THROWAWAY_KEY + subkey]):
        assert PgpKeys(files).unwrap(MESSAGE) == DATA_KEY
    with pytest.raises(SopsError, match=f"keys of version {version} with algorithm {algorithm} are not supported"):
        PgpKeys([unreadable]).unwrap(MESSAGE)
