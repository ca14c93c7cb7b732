import io
import zipfile

import pytest
from playwright.sync_api import expect

from tests.console.helpers import Editor
from tests.support.images import png
from tests.templating.helpers import MAIL, folder, write

IMAGES = {"note/logo.png": png(size=40), "note/too-large.png": png() + bytes(600_000)}


@pytest.fixture(scope="module")
def gateway(module_deployment):
    write(module_deployment.folder / "templates", folder(MAIL | {"email.html": 'Hi <img src="cid:logo.png">'}, IMAGES))
    module_deployment.settings |= {"edition": "development", "email": {"adapter": "capture"}}
    return module_deployment.start()


def test_the_editor_and_the_inbox_show_the_image(page, gateway):
    gateway.settled(gateway.notify({"email": "zoe@example.com"}, code="note"))
    for address in ("/console/templates/note", "/console/inbox"):
        page.goto(address)
        expect(page.frame_locator("iframe").locator("img")).to_have_js_property("naturalWidth", 40)


def test_saving_and_downloading_leave_images_whole(admin, gateway):
    editor, edit = Editor(admin, "note"), {"note/email.html": 'Hello <img src="cid:logo.png">'}
    assert not editor.files.keys() & IMAGES.keys()
    assert editor.ask("save", edit).json()["held_up_by"] == []
    assert [editor.ask("save", {"note/logo.png": text}).status_code for text in ("text", None)] == [422, 422]
    archive = zipfile.ZipFile(io.BytesIO(editor.ask("download", edit).content))
    for path, content in IMAGES.items():
        assert archive.read(path) == (gateway.folder / "templates" / path).read_bytes() == content


def test_an_edit_that_names_a_missing_image_is_not_saved(admin):
    reply = Editor(admin, "note").ask("save", {"note/email.html": 'Hi <img src="cid:lgoo.png">'})
    assert "there is no image" in reply.json()["problems"][0]["message"]
