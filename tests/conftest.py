"""Every test runs in an environment built from nothing, with a home of its own."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from itertools import cycle
from unittest import mock

import pytest
from client import Client
from portable import WINDOWS
from preloaded import Preloaded
from project import Project
from scripted import Stage

from ccbridge.demo.stage import sealed_environment

IN_CI = os.environ.get("CI") == "true"


def pytest_configure(config):
    # A shell's `&` has Ctrl+C ignored, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in "LINES", "COLUMNS":  # readline sets them behind os.environ's back, and programs would inherit them
        os.unsetenv(name)
    # Codex's workspace sandbox may write anywhere in /tmp, which would hide an escape from a test's folder.
    if not WINDOWS:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")
    config.addinivalue_line("markers", "needs_sandbox: the test runs commands in Codex's sandbox")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # tests also wait, for terminals, timeouts and the disk


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("needs_sandbox"):
            item.fixturenames.insert(1, "needs_sandbox")  # before any fixture that uses it


@pytest.fixture(scope="session", autouse=True)
def preloaded(tmp_path_factory):
    if sys.platform != "linux" or os.environ.get("CCB_TEST_COLD"):
        yield
        return
    environment = sealed_environment(tmp_path_factory.mktemp("preloaded"))
    with closing(Preloaded(environment)) as one, closing(Preloaded(environment)) as another:
        Project.preloaded = cycle([one, another])  # so that a test's commands differ in the order of their sets
        yield


@pytest.fixture(autouse=True)
def sealed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sealed")
    with mock.patch.dict(os.environ, sealed_environment(folder), clear=True):
        yield folder


@pytest.fixture
def stage(sealed):
    with Stage(sealed) as stage:
        os.environ.update(stage.env)
        yield stage


@pytest.fixture(scope="session")
def needs_sandbox(tmp_path_factory):
    if WINDOWS:
        pytest.skip("Without an administrator, Codex's sandbox cannot hide files on Windows.")
    with Stage(tmp_path_factory.mktemp("probe")) as stage:
        argv = ["codex", "sandbox", "-P", ":read-only", "--", "true"]
        probe = subprocess.run(argv, cwd=stage.home, env=stage.env, capture_output=True, text=True, timeout=60)
    if probe.returncode != 0:
        (pytest.fail if IN_CI else pytest.skip)(f"Codex's sandbox cannot start here: {probe.stderr.strip()}")


@pytest.fixture
def project(stage, tmp_path, request):
    """A small committed project whose check fails once `add` is broken."""
    if not WINDOWS:  # where the stage does without
        request.getfixturevalue("needs_sandbox")
    return Project(tmp_path / "app", stage).with_sample()


@pytest.fixture
def connect():
    """Starts MCP servers, one for each list of Client's arguments."""
    clients = []

    def connect(*seats):
        started = [Client(*seat) for seat in seats]
        clients.extend(started)
        return [client.ready() for client in started]

    yield connect
    for client in clients:
        client.kill()


@pytest.fixture
def subscribed(stage):
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = os.environ.pop("ANTHROPIC_API_KEY")
