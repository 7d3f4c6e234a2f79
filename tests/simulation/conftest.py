"""Fixtures for the simulation."""

import pytest
import structlog

from kustos.controller.manager import wiring
from tests.simulation.world import World


@pytest.fixture(autouse=True)
def no_crashes(monkeypatch):
    """Drops the controller's log, and fails the test if a line of it has a traceback."""

    def drop_all_but_crashes(_logger, _method, line):
        if line.get("exc_info"):
            crashes.append(structlog.processors.format_exc_info(None, None, line))
        raise structlog.DropEvent

    crashes = []
    # Virtual time has no stalls to measure, and each timer costs real time.
    monkeypatch.setattr(wiring, "STALL_PROBE", 3600)
    structlog.configure(processors=[drop_all_but_crashes])
    yield
    structlog.reset_defaults()
    assert not crashes


@pytest.fixture
def world():
    with World() as world:
        yield world
        print(world.story())  # pytest shows it if the test has failed.
