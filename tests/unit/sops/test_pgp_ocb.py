"""GnuPG 2.3 and later encrypt with OCB, which the 2.2 of many systems cannot write. GnuPG 2.5.18 made this sample."""

import base64

import pytest

from kustos.sops import SopsError
from kustos.sops.pgp import PgpKeys

THROWAWAY_KEY = base64.b64decode("""
lFgEay3mbRYJKwYBBAHaRw8BAQdA6NJF3qyDB9OGqQ1sxggEKV2aUdDBY2wbDYyabLkRFokAAQDK+7YuLLdv95hWvE8ONPjVok9439W07ri2P7xn
wrWeExKytA9vY2JAZXhhbXBsZS5jb22IrwQTFgoAVxYhBPSGNUl8Jmrpw/okSt26eoIEDlV9BQJrLeZtGxSAAAAAAAQADm1hbnUyLDIuNSsxLjEy
LDIsMgIbAwULCQgHAgIiAgYVCgkICwIEFgIDAQIeBwIXgAAKCRDdunqCBA5VfdTMAP9W3gfXqW4mvWJ3iJVQklhKYiv9P5yR8/m+d6QhkOKXJAEA
1tn/argKDmMxHMEvvkXBr+VNNdZ4aZ3vB1nCi/72NwecXQRrLeZtEgorBgEEAZdVAQUBAQdAyxwTLShDHc92VESkZ4Y733AXqzm5DdR7Wv3txc+A
5WoDAQgHAAD/QkifNtuEchAIZe2FAuBlqdw3WRai4HUjiHJCGSJYsJAOuYiUBBgWCgA8FiEE9IY1SXwmaunD+iRK3bp6ggQOVX0FAmst5m0bFIAA
AAAABAAObWFudTIsMi41KzEuMTIsMiwyAhsMAAoJEN26eoIEDlV9TTkA/3p/7y+Ppk5Vpt+/pgzZXuQHQ08Q7FSdXH3FyB2OLt7iAP9nBACvHjwM
zrATnXPQBggfv2Ysfcn1Eb0YsjZOJPD9Bg==
""")
MESSAGE = base64.b64decode("""
hF4DFPUySqCEj5YSAQdAFE2UPq1cwdsDsPH+6n82A9tR4PJu1PLz9vzOyB6MwGQw6b1rJSP5W5ltfCo/UauaXFmmJqv4n9wPTkJvIxwqACMV49Eg
EbrUWwKpMnDX8NMR1FcBCQIQnhkqcJO7eaj3vDsh2db1LuAIPZe3AkMn+Tv9cxT23lSKoeA4imwEaGG4OTAcKUsGqEEah+Q2gbaRj2NSQKHQbDQz
spj4WHWsSStlyXGSGsuR2bY=
""")


def unwrap(message):
    armored = f"-----BEGIN PGP MESSAGE-----\n\n{base64.b64encode(message).decode()}\n-----END PGP MESSAGE-----\n"
    return PgpKeys([THROWAWAY_KEY]).unwrap(armored)


def test_opens():
    assert unwrap(MESSAGE) == b"0123456789abcdef" * 2


def test_any_damage_to_the_body_is_noticed():
    for position in range(96, len(MESSAGE)):
        with pytest.raises(SopsError):
            unwrap(MESSAGE[:position] + bytes([MESSAGE[position] ^ 1]) + MESSAGE[position + 1 :])
