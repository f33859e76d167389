import pytest

from distill.kit import Desk


@pytest.fixture
def desk(repo):
    return Desk(repo)


@pytest.fixture
def echoing_model(desk, api):
    """The desk distils with `api`, and the stub gives each of the user's turns back as a fact."""
    desk.use_api(api)
