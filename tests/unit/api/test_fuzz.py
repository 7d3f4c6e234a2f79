"""Only their own errors come out of the parsers of durations, windows and annotations.

KUSTOS_FUZZ_ROUNDS sets how many inputs each gets.
"""

import os
import random
from datetime import UTC, datetime, timedelta

import pytest

from kustos.api.duration import format_duration, parse_duration
from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import ObjectMeta
from kustos.api.windows import Windows

ROUNDS = int(os.environ.get("KUSTOS_FUZZ_ROUNDS", "1500"))

PIECES = [
    *"0123456789.+-*/,;:#%!&?|>[]{}'\" \t\n\0LWhms",
    *("µs", "ns", "٣", "²", "\u2028", "\U0001f600", "9" * 400, "9" * 5000, "1e9", "inf", "nan", "..", "- ", ": "),
    *("[" * 300, "&a ", "*a", "<<: ", "---\n", "2001-13-45", "0x_", "=", "null", "LW", "5L", "#5", "/0", "FEB", "31"),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "binary", "timestamp", "set", "omap", "python/object:os.X")),
]
DURATIONS = ["1h30m", "250ms", "-1.5h", ".5s", "0", "2562047h47m16s", "1us1ns"]
CRON_FIELDS = [
    ["0", "*", "*/7", "30", "0-59/15"],
    ["2", "*", "0", "23", "1-3"],
    ["*", "*", "*", "29", "31", "L", "LW", "1,15"],
    ["*", "*", "2", "MAR", "10-12"],
    ["*", "*", "MON-FRI", "0", "7", "5L", "1#5", "*/7"],
]
ZONES = ["UTC", "Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia", "America/Santiago", "Europe", "zone.tab"]
ANNOTATIONS = {
    "drift": "watch",
    "plan": "true",
    "prune-limit": "25%",
    "approve-prune": "abc",
    "depends-on": "- apiVersion: apps/v1\n  kind: Deployment\n  name: web\n- {apiVersion: v1, kind: Secret, name: s}",
    "wait-for": "Deployment, HelmRelease.helm.toolkit.fluxcd.io",
    "windows": "0 9 * * MON-FRI 8h Europe/Berlin",
    "substitute": "typed",
    "limit-to-namespace": "false",
}


@pytest.fixture
def rng():
    return random.Random(ROUNDS)


def mutate(rng, text):
    for _ in range(rng.choice((0, 1, 1, 2, 4))):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice([*PIECES, "", text[:start]]) + text[start + rng.choice((0, 0, 1, 3)) :]
    return text


def test_durations(rng):
    accepted = 0
    for _ in range(ROUNDS):
        text = mutate(rng, rng.choice(DURATIONS))
        try:
            seconds = parse_duration(text)
        except ValueError as error:
            assert str(error).startswith("invalid duration"), text
            continue
        accepted += 1
        assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=1e-6, rel=1e-15), text
    assert 0 < accepted < ROUNDS


def test_windows(rng):
    accepted = 0
    for _ in range(ROUNDS // 3):
        length = rng.choice(["1s", "30m", "8h", "8784h"])
        text = mutate(rng, " ".join([*map(rng.choice, CRON_FIELDS), length, rng.choice(ZONES)]))
        try:
            windows = Windows.parse(text)
        except ValueError as error:
            assert type(error) is ValueError and str(error), text
            continue
        accepted += 1
        now = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.uniform(0, 4 * 366 * 86_400))
        if opening := windows.closed_until(now):
            assert opening > now, (text, now)
            assert windows.closed_until(opening) is None, (text, now)
    assert 0 < accepted < ROUNDS // 3


def test_annotations(rng):
    accepted = 0
    for _ in range(ROUNDS):
        name = rng.choice([*ANNOTATIONS, *["depends-on"] * 6])
        key = f"kustos/{mutate(rng, name) if rng.random() < 0.05 else name}"
        value = mutate(rng, ANNOTATIONS[name])
        try:
            extensions_of(Kustomization(metadata=ObjectMeta(name="app", annotations={key: value})))
            accepted += 1
        except InvalidAnnotation as error:
            assert key in str(error), value
    assert 0 < accepted < ROUNDS
