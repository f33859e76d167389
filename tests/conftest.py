"""Every test runs in a throwaway home, with an environment built from nothing."""

import contextlib
import os
from pathlib import Path
from unittest import mock

import pytest
from helpers.distilling import Pipeline
from hypothesis import HealthCheck, settings
from rig.fork_server import ForkServer
from rig.real_client import Client
from rig.sandbox import SHARED_MODELS
from rig.stub_api import StubApi
from rig.warm_sandbox import WarmSandbox

from claude_mem_hooks import Memory

ROOT = Path(__file__).parents[1]
CLAUDE = ROOT / ".scratch/client/node_modules/.bin/claude"
IN_CI = bool(os.environ.get("CI"))

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for another process."""
    return (yield) + 1


@pytest.fixture(scope="session")
def fork_server():
    with contextlib.closing(ForkServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def sandbox(fork_server):
    """A home with `semantic` off, which is also the home of code that runs in this process."""
    with WarmSandbox(fork_server) as sandbox, mock.patch.dict(os.environ, sandbox.env, clear=True):
        sandbox.configure(semantic=False)
        yield sandbox


@pytest.fixture
def project(sandbox):
    """A Git repository with the hooks installed."""
    return sandbox.project("shop")


@pytest.fixture
def repo(sandbox):
    """A Git repository with `.memory/` and no hooks: quicker, for tests through `Memory`."""
    repo = sandbox.repo("shop")
    repo.memory.mkdir()
    return repo


@pytest.fixture
def memory(repo):
    return Memory(repo.path)


@pytest.fixture
def semantic(sandbox):
    """Recall by meaning, with the real model, as it is by default."""
    from claude_mem_hooks.search.embedding.install import install_model

    install_model(SHARED_MODELS)
    sandbox.reset_setting("semantic")


@pytest.fixture
def api():
    with StubApi() as api:
        yield api


@pytest.fixture
def pipeline(repo):
    return Pipeline(repo)


@pytest.fixture
def api_pipeline(pipeline, api):
    """It distils with `api`, and the stub gives each of the user's turns back as a fact."""
    pipeline.use_api(api)
    return pipeline


@pytest.fixture
def claude():
    """The real Claude Code, as `tests/setup` installs it."""
    if not CLAUDE.exists():
        (pytest.fail if IN_CI else pytest.skip)("Claude Code is not installed: it needs npm")
    return CLAUDE


@pytest.fixture
def client(claude, sandbox, project, api):
    return Client(claude, sandbox.home, project.path, api.url)
