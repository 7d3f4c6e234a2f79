import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_configure(config):
    config.addinivalue_line("markers", "parity: a cluster test that upstream's controller must pass too")
    config.addinivalue_line("markers", "programs: a unit test that runs an outside program, so not a quick one")
