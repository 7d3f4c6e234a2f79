import pytest

from kustos.api.refs import ObjectRef
from kustos.controller.cache.seal import seal, unseal

REFS = [ObjectRef("team", f"map-{number}", "", "ConfigMap") for number in range(40)]
VERSIONS = {ref: ref.name.encode() for ref in REFS}
SEALED = seal("salt", REFS, VERSIONS.get, VERSIONS.get, 1000.5)


def test_all_that_is_unchanged_is_trusted_in_any_order():
    unsealed = unseal(SEALED, "salt", REFS[::-1], VERSIONS.get, VERSIONS.get)
    assert (unsealed.expires_at, set(unsealed.verified), set(unsealed.healthy)) == (1000, set(REFS), set(REFS))


@pytest.mark.parametrize("version", [b"edited", None])
def test_a_change_costs_its_own_group_alone(version):
    unsealed = unseal(SEALED, "salt", REFS, (VERSIONS | {REFS[7]: version}).get, VERSIONS.get)
    assert REFS[7] not in unsealed.verified
    assert 30 <= len(unsealed.verified) < len(unsealed.healthy)


def test_what_was_unknown_then_and_now_does_not_match():
    assert unseal(seal("salt", REFS, {}.get, {}.get, 1000), "salt", REFS, {}.get, {}.get).verified == []


@pytest.mark.parametrize(
    ("text", "salt"),
    [(SEALED, "a new version"), (SEALED.replace("1000", "9000"), "salt"), ("", "salt"), ("x y z", "salt")],
)
def test_another_salt_a_later_expiry_or_damage_matches_nothing(text, salt):
    assert not unseal(text, salt, REFS, VERSIONS.get, VERSIONS.get).verified
