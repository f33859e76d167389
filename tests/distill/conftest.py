import pytest

from claude_mem_hooks.curation.editing import create_memory_folder
from distill.kit import Desk


@pytest.fixture
def desk(repo):
    return Desk(repo)


@pytest.fixture
def echoing_model(desk, api):
    """The desk distils with `api`, and the stub gives each of the user's turns back as a fact."""
    create_memory_folder(desk.project.path)  # so that a job's first write is a card
    desk.use_api(api)
