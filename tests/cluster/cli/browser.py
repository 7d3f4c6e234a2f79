"""Headless Chromium."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import TIMEOUT

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program and (os.geteuid() != 0 or not shutil.which("apt-get")):
        pytest.skip("no chromium on PATH, and `make test` can install it only as root on Debian")
    assert program, "the status page's tests need chromium on PATH"
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-sync"])
        try:
            yield browser
        finally:
            browser.close()
