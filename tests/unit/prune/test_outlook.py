import pytest

from kustos.api.prune_record import FilesSeen, Position
from kustos.prune.outlook import Unrenderable
from tests.unit.prune.builders import commit, kustomization


def seen(digest, first, last):
    return FilesSeen(digest, commit(first), commit(last))


@pytest.mark.parametrize(
    ("files_seen", "left_after", "if_it_reports", "if_silent"),
    [
        pytest.param(None, commit(5), True, False, id="its files were never seen"),
        pytest.param(seen("now", 1, 6), None, True, False, id="it is not known when the object left"),
        pytest.param(seen("now", 4, 6), commit(5), False, False, id="changed before"),
        pytest.param(seen("now", 5, 6), commit(5), False, False, id="changed in the last commit that had the object"),
        pytest.param(seen("now", 6, 6), commit(5), True, True, id="changed as the object left"),
        pytest.param(seen("now", 6, 9), commit(5), True, True, id="and has seen more commits since"),
        pytest.param(seen("before", 1, 5), commit(5), True, True, id="changed, and has not looked yet"),
        pytest.param(seen("older", 1, 6), commit(5), True, True, id="changed after a later look"),
        pytest.param(seen("older", 1, 4), commit(5), True, False, id="last looked before the object left"),
        pytest.param(seen("now", 5, 5), Position("revision 5"), False, False, id="upstream applied that revision"),
        pytest.param(seen("now", 5, 5), Position("revision 4"), True, True, id="upstream applied another"),
        pytest.param(seen("now", 5, 5), Position("revision 5", "other", 4), True, True, id="one revision, new files"),
        pytest.param(seen("now", 5, 5), Position("revision 5", "digest 5", 4), False, False, id="only status differs"),
    ],
)
def test_whether_a_broken_sibling_may_have_gained_an_object(files_seen, left_after, if_it_reports, if_silent):
    sibling, digest = kustomization("sibling"), "NOW".lower()
    assert Unrenderable(sibling, digest, files_seen).may_have_gained(left_after) is if_it_reports
    assert Unrenderable(sibling, digest, files_seen, silent=True).may_have_gained(left_after) is if_silent
