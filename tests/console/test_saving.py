from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gateway as package
from gateway.model.problems import Refused
from gateway.templating import read_folder
from gateway.web.console import saving
from tests.console.helpers import Editor, with_samples

RESET = "password.reset"


@pytest.fixture(scope="module")
def gateway(module_deployment):
    module_deployment.write_template("abandoned", {"notification.toml": "channels = ["})
    with_samples(module_deployment).start_api()
    return module_deployment


@pytest.fixture
def folder(gateway):
    return gateway.folder / "templates"


@pytest.mark.parametrize(
    ("code", "path", "old", "new", "words"),
    [
        (RESET, f"{RESET}/email.md", "{% endif %}", "", "endif"),
        (RESET, f"{RESET}/email.md", "{{ reset_url }}", "https://example.com", "put {{ reset_url }} back"),
        (RESET, f"{RESET}/email.md", "{{ reset_url }}", "{% if recipient.name %}{{ reset_url }}{% endif %}", "back"),
        (RESET, f"{RESET}/de/email.md", "{{ reset_url }}", "#", 'use "reset_url" here too'),
        (RESET, f"{RESET}/notification.toml", "writeOnly = true, ", "", "it is a secret"),
        (RESET, f"{RESET}/notification.toml", ", default = 30", "", "new required parameter"),
        (RESET, f"{RESET}/notification.toml", "priority", 'category = "a"\npriority', "set public_url first"),
        ("order.shipped", "_layouts/base.html", "{% block content %}{% endblock %}", "", "no block"),
        ("order.shipped", "_layouts/footer.html", "Acme", "{{ order }}", '"order" is not declared'),
    ],
)
def test_an_edit_that_would_break_password_resets_is_not_saved(admin, folder, code, path, old, new, words):
    editor, before = Editor(admin, code), read_folder(folder)
    problems = editor.ask("save", {path: editor.files[path].replace(old, new)}).json()["problems"]
    assert any(words in problem["message"] for problem in problems), problems
    assert read_folder(folder) == before


def test_a_template_cannot_be_removed_file_by_file(admin):
    editor = Editor(admin, RESET)
    reply = editor.ask("save", {path: None for path in editor.files if path.startswith(RESET)})
    assert "was removed" in reply.json()["problems"][0]["message"]


def test_a_template_that_never_ends_is_stopped(admin):
    loop = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}" + "{% endfor %}" * 3
    rendering = Editor(admin, "message").ask("preview", {"message/sms.txt": f"Hi {loop}"}).json()
    assert [problem["path"] for problem in rendering["problems"] if problem["severity"] == "error"] == [
        "message/sms.txt"
    ]


def test_of_two_saves_at_once_one_wins_and_the_other_is_told(admin, folder):
    editor, path = Editor(admin, "message"), "message/email.subject.txt"
    (folder / path).chmod(0o664)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda text: editor.ask("save", {path: text}), ["One", "Two"]))
    won, lost = sorted(replies, key=lambda reply: reply.status_code)
    assert won.json()["held_up_by"] == []  # the broken template beside it holds nobody up
    assert (lost.status_code, "Someone else changed" in lost.text) == (409, True)
    assert (folder / path).read_text() == ["One", "Two"][replies.index(won)]
    assert (folder / path).stat().st_mode & 0o777 == 0o664


def test_a_broken_template_can_be_opened_and_mended(gateway, admin):
    assert "/console/templates/abandoned" in admin.get("/console/templates").text
    mended = {"abandoned/notification.toml": 'channels = ["sms"]', "abandoned/sms.txt": "Back"}
    assert Editor(admin, "abandoned").ask("save", mended).json()["held_up_by"] == []
    gateway.notify({"phone": "+12025550123"}, code="abandoned", parameters={})


def test_a_save_that_someone_elses_fault_keeps_out_of_service_says_so(admin, folder):
    other = folder / "ops.alert/chat.txt"
    original = other.read_text()
    other.write_text("{% if")
    reply = Editor(admin, "message").ask("save", {"message/sms.txt": "Held {{ text }}"})
    other.write_text(original)
    assert reply.json()["held_up_by"][0].startswith("ops.alert/chat.txt:1")


@pytest.mark.parametrize(
    "path", ["../gateway.toml", "message/../../gateway.toml", "/message/sms.txt", "message/.git/a.txt", "message/a.png"]
)
def test_a_save_stays_among_the_templates(gateway, admin, path):
    before = sorted(gateway.folder.glob("templates/**/*")), (gateway.folder / "gateway.toml").read_text()
    assert Editor(admin, "message").ask("save", {path: "text"}).status_code == 422
    assert (sorted(gateway.folder.glob("templates/**/*")), (gateway.folder / "gateway.toml").read_text()) == before


def test_a_save_does_not_follow_a_link(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/linked").symlink_to(tmp_path / "outside")
    with pytest.raises(Refused) as refused:
        saving.save(tmp_path / "templates", {"linked/sms.txt": "Hi"}, {"linked/sms.txt": None}, lambda *_: [])
    assert "is a link" in refused.value.detail
    assert list((tmp_path / "outside").iterdir()) == []


def test_when_one_file_cannot_be_written_none_is(tmp_path):
    (tmp_path / "b").write_text("a file where a folder is needed")
    edits = {"a/sms.txt": "Hi", "b/sms.txt": "Hi"}
    with pytest.raises(Refused) as refused:
        saving.save(tmp_path, edits, dict.fromkeys(edits), lambda *_: [])
    assert "Download" in refused.value.detail
    assert list((tmp_path / "a").iterdir()) == []


def test_the_samples_inside_the_package_are_read_only():
    with pytest.raises(Refused) as refused:
        saving.save(Path(package.__file__).with_name("samples"), {}, {}, lambda *_: [])
    assert "gateway init" in refused.value.detail


def test_a_template_made_here_may_change_its_parameters_until_a_caller_sends_it(gateway, admin):
    def save(editor, schema):
        spec = f'channels = ["sms"]\n[parameters]\nn = {{ {schema}, examples = [5] }}\n'
        return editor.ask("save", {"young/notification.toml": spec, "young/sms.txt": "{{ n }}"}).json()

    first = Editor(admin, "login.code")
    first.address = "/console/templates/young"
    assert "problems" not in save(first, 'type = "number"')
    assert Editor(admin, "young").ask("send", to="+12025550188").is_success
    assert "problems" not in save(Editor(admin, "young"), 'type = "integer"')
    gateway.notify({"phone": "+12025550188"}, code="young", parameters={"n": 1})
    [problem] = save(Editor(admin, "young"), 'type = "integer", minimum = 2')["problems"]
    assert "breaks callers" in problem["message"]
