import pytest

from kustos.api.backoff import backoff
from kustos.api.pointer import parts_of, pointer


def test_a_delay_doubles_up_to_the_longest():
    assert [backoff(attempt, 0.5, 3) for attempt in (0, 1, 2, 3, 10**6)] == [0.5, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("parts", "text"), [((), ""), (("a/b", "~1", "0"), "/a~1b/~01/0"), (("",), "/"), (("a", ""), "/a/")]
)
def test_a_pointer_names_its_parts(parts, text):
    assert (pointer(*parts), parts_of(text)) == (text, parts)
