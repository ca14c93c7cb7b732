import os
import shutil
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest

from client.tests import postgres
from client.tests.application import Application, Base, done, outbox
from client.tests.front import Front
from client.tests.notes import writer
from gateway_client import AsyncHttpPublisher, HttpPublisher
from gateway_client.sql import AsyncRelay, Relay
from tests.support.deployment import KEYS, Deployment

CLIENT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def postgres_url():
    binaries = postgres.find_binaries()
    if binaries is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("PostgreSQL is not installed (no initdb), so the outbox and events are tested on SQLite only")
    with postgres.cluster(binaries) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return f"sqlite:///{tmp_path}/app.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
async def app(database_url, is_async):
    application = Application(database_url, is_async)
    Base.metadata.create_all(application.observer)
    yield application
    await done(application.engine.dispose())
    Base.metadata.drop_all(application.observer)
    application.observer.dispose()


def _template(channel, topic, body):
    field = {"email": "email", "sms": "phone"}[channel]
    definition = f"""
        channels = ["{channel}"]
        topics = ["{topic}"]
        [parameters]
        address = {{ type = "string" }}
        text = {{ type = "string" }}
        [to]
        {field} = "{{{{ address }}}}"
    """
    return {"notification.toml": definition, **body}


def write_note_template(deployment):
    mail = {"email.subject.txt": "A note", "email.txt": "{{ text }}"}
    deployment.write_template("note", _template("email", "tests.note.v1", mail))


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """A real gateway. It mails `note`, and answers 503 for `text`, because its SMS channel is required but null."""
    with closing(Deployment(tmp_path_factory.mktemp("gateway"))) as deployment:
        deployment.settings["sms"] = None
        write_note_template(deployment)
        deployment.write_template("text", _template("sms", "tests.text.v1", {"sms.txt": "{{ text }}"}))
        shutil.copytree(CLIENT / "example/templates", deployment.folder / "templates", dirs_exist_ok=True)
        yield deployment.start()


@pytest.fixture
def front(gateway):
    proxy = Front(gateway).start()
    yield proxy
    proxy.stop()


@pytest.fixture
def environment(database_url, gateway):
    """For `gateway-relay` and the example."""
    return {
        "PYTHONPATH": os.pathsep.join([str(CLIENT), str(CLIENT.parent)]),
        "RELAY_DATABASE_URL": database_url,
        "RELAY_GATEWAY_URL": gateway.url,
        "RELAY_KEY": KEYS["shop"],
    }


@pytest.fixture
async def connect(is_async):
    """Makes an HTTP publisher of the kind under test."""
    async with AsyncExitStack() as stack:

        def connect(url, key=KEYS["shop"], **options):
            if is_async:
                publisher = AsyncHttpPublisher(url, key, **options)
                stack.push_async_exit(publisher)
                return publisher
            return stack.enter_context(HttpPublisher(url, key, **options))

        yield connect


@pytest.fixture(params=["notification", "event"])
def kind(request):
    return request.param


@pytest.fixture
def path(kind):
    return {"notification": "/notify/batch", "event": "/events"}[kind]


@pytest.fixture
def write(app, kind):
    return writer(app, kind)


@pytest.fixture
def relay(app, front, connect):
    def relay(key=KEYS["shop"], url=front.url, **options):
        return (AsyncRelay if app.is_async else Relay)(outbox, app.engine, connect(url, key), **options)

    return relay
