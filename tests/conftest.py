import contextlib

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("harness")

from harness.browser import chromium, fresh_page  # noqa: E402
from harness.project import Project  # noqa: E402
from harness.refunds import Shop  # noqa: E402
from harness.servers import Server  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a table of cases that one run covers."""
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Server(*arguments))


@pytest.fixture
def shop(project, serve):
    return Shop(project, serve)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with fresh_page(browser) as opened:
        yield opened
