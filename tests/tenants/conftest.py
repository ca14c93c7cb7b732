from contextlib import closing

import pytest

from tests.support import MailServer, WebServer


@pytest.fixture
def own_mail():
    """A second mail provider."""
    with closing(MailServer().start()) as server:
        yield server


@pytest.fixture(scope="module")
def own_web():
    """A second SMS provider."""
    with closing(WebServer().start()) as server:
        yield server
