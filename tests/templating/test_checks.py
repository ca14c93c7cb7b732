import pytest

from gateway.templating import load, preview_files, with_edits
from gateway.templating.authoring.checks import check
from gateway.templating.authoring.compatibility import breaking_changes
from tests.templating.helpers import folder

SPEC = 'channels = ["email"]\ntopics = ["a.v1"]\n[parameters]\norder = { type = "string", examples = ["A-1"] }\n'
GOOD = {"notification.toml": SPEC, "email.subject.txt": "Hello", "email.md": "Order {{ order }}"}
TO = '[to]\nemail = "ops@example.com"\n'
COMPLETE = GOOD | {"notification.toml": SPEC + TO}
LAYOUT = {"_layouts/base.html": "{% block content %}{% endblock %}"}


def spec(old, new):
    return {"notification.toml": SPEC.replace(old, new)}


def found(edits):
    files = with_edits(folder(GOOD, LAYOUT), folder(edits))
    if "[to]" not in files.get("note/notification.toml", "[to]"):  # which its topic needs
        files["note/notification.toml"] += f"\n{TO}"
    return [str(problem).removeprefix("note/") for problem in check(files).problems]


def test_a_good_template_has_no_problems():
    assert found({}) == []


@pytest.mark.parametrize(
    ("edits", "place", "advice"),
    [
        ({"email.md": "a\n{% if %}"}, "email.md:2", "syntax"),
        ({"email.md": "{{ order | default(“x”) }}"}, "email.md:1", "straight quotes"),
        ({"email.md": "a\n{% if false %}\n{{ oder }}{% endif %}"}, "email.md:3", 'did you mean "order"'),
        ({"email.md": "{{ oder }}"}, "email.md:1", 'did you mean "order"'),
        ({"email.md": "{% if false %}{{ 1 | mony }}{% endif %}"}, "email.md:1", 'did you mean "money"'),
        ({"email.md": "{{ recipient.nmae }}"}, "email.md:1", 'did you mean "name"'),
        ({"email.md": "\n{% include '_parts/no.html' %}"}, "email.md:2", "no file"),
        ({"email.md": "{% extends '_layouts/base.html' %}"}, "email.md:1", "remove {% extends %}"),
        ({"email.md": "a\n{% for _ in range(10**9) %}{% endfor %}"}, "email.md:2", "without bound"),
        ({"email.md": "a\nOrder {order}"}, "email.md:2", "write {{ order }}"),
        ({"email.md": "{{ '2030-03-01' | date('DD.MM.YYYY') }}"}, "email.md:1", '"dd.MM.y"'),
        ({"email.md": "{{ '2030-03-01' | date('lang') }}"}, "email.md:1", '"long"'),
        ({"email.md": "{{ 1 | money('EUE') }}"}, "email.md:1", "code of a currency"),
        ({"email.md": "{{ order | safe }}"}, "email.md:1", "warning"),
        ({"email.md": "{{ order | date }}"}, "email.md:1", "date needs"),
        (
            {"email.md": None, "email.html": "{% extends '_layouts/base.html' %}\n{% block contnet %}x{% endblock %}"},
            "email.html:2",
            'did you mean "content"',
        ),
        ({"email.html": "x"}, "email.md:1", "keep either"),
        ({"email.subject.txt": None}, "notification.toml:1", "add email.subject.txt"),
        ({"email.subject.txt": "{# later #}"}, "email.subject.txt:1", "write a subject"),
        ({"email.md": "\n"}, "email.md:1", "it is empty"),
        ({"notification.toml": None}, "notification.toml:1", "add this file"),
        ({"emial.txt": "x"}, "emial.txt:1", 'did you mean "email.txt"'),
        ({"sms.txt": "x"}, "sms.txt:1", "never sent"),
        ({"pt/email.subject.txt": "Olá"}, "pt/email.subject.txt:1", "add note/pt/email.md"),
        ({"pt/email.md": "{{ order }}"}, "pt/email.md:1", "add note/pt/email.subject.txt"),
        ({"pt/email.subject.txt": "Olá", "pt/email.md": "Oi"}, "pt/email.md:1", 'use "order"'),
        ({"German/email.md": "x"}, "German/email.md:1", "a locale such as"),
        (spec('"email"', '"webhook", "email"') | {"webhook.json": '{\n"a": 1\n"b": 2}'}, "webhook.json:3", "JSON"),
        (spec("topics", "topic"), "notification.toml:2", 'did you mean "topics"'),
        (spec('["a.v1"]', '"a.v1"'), "notification.toml:2", "write topics as ["),
        (spec('["a.v1"]', "“a”"), "notification.toml:2", "straight quotes"),
        (spec('"email"', '"e-mail"'), "notification.toml:1", 'did you mean "email"'),
        (spec("topics", "fallback_after = 5\ntopics"), "notification.toml:2", "fall back to"),
        (spec("topics", "expires_in = 0\ntopics"), "notification.toml:2", "seconds"),
        (spec("topics", 'sender = "Shop"\ntopics'), "notification.toml:2", "sender"),
        (spec("topics", 'category = "offers"\ntopics'), "email.md:1", "unsubscribe_url"),
        (spec('"string"', '"text"'), "notification.toml:4", "the types are"),
        (spec('"string"', '"string", format = "url"'), "notification.toml:4", "uri"),
        (spec('"string"', '"string", writeonly = true'), "notification.toml:4", 'did you mean "writeOnly"'),
        (spec('"A-1"', "1"), "notification.toml:4", '"order" is not of type'),
        (spec("}\n", '}\npriority = "high"'), "notification.toml:5", "move priority above"),
        (spec("}\n", "}\nOrder = {}"), "notification.toml:5", "only in case"),
        (spec("}\n", '}\n[to]\nemail = "{{ ordr }}"'), "notification.toml:6", 'did you mean "order"'),
        (spec("}\n", '}\n[to]\nemail = "nobody"'), "notification.toml:6", "correct this email"),
    ],
)
def test_a_mistake_is_reported_once_at_its_line_with_its_remedy(edits, place, advice):
    [problem] = found(edits)
    assert problem.startswith(f"{place}: ") and advice in problem


def test_a_topic_needs_a_default_recipient():
    [problem] = check(folder(GOOD, LAYOUT)).errors
    assert str(problem) == "note/notification.toml:2: add a [to] section: an event names no recipient"


def test_codes_that_differ_only_in_case_are_reported():
    [problem] = check(folder(COMPLETE) | folder(COMPLETE, code="Note")).problems
    assert "only in case" in problem.message


def test_a_language_that_one_template_lacks_is_a_warning():
    german = COMPLETE | {"de/email.subject.txt": "Hallo", "de/email.md": "{{ order }}"}
    [problem] = check(folder(COMPLETE) | folder(german, code="other")).problems
    assert (problem.path, problem.severity) == ("note/notification.toml", "warning") and "de/" in problem.message


def test_a_template_that_declares_nothing_passes_with_warnings():
    own = {"notification.toml": 'channels = ["sms"]', "sms.txt": "{{ text }} {{ cart.total }}"}
    report = check(folder(own))
    assert report.problems and not report.errors


@pytest.mark.parametrize(
    ("text", "cost"),
    [
        ("a" * 160, "1 segment, GSM-7"),
        ("a" * 159 + "€", "2 segments, GSM-7"),
        ("{{ '{' * 69 }}Ж", '1 segment, UCS-2 because of "Ж" (U+0416)'),
        ("a" * 69 + "🎉", '2 segments, UCS-2 because of "🎉" (U+1F389)'),
        ("a" * 70 + "’", '2 segments, UCS-2 because of "’" (U+2019)'),
    ],
)
def test_sms_segments_are_counted_without_the_files_last_line_break(text, cost):
    report = check(folder({"notification.toml": 'channels = ["sms"]', "sms.txt": text + "\n"}))
    assert report.costs == {"note/sms.txt": cost}


def test_unsaved_edits_can_be_previewed():
    files = folder(GOOD)
    edited = preview_files(with_edits(files, {"note/email.md": "New {{ order }}\r\n"}), "note")
    assert edited.views["email"].text == "New A-1\n"
    assert preview_files(with_edits(files, {"note/email.md": "\n{{"}), "note").problems[0].line == 2


@pytest.mark.parametrize(
    ("edits", "named"),
    [
        (dict.fromkeys(GOOD), 'code "note" was removed'),
        (spec('"a.v1"', '"a.v2"'), 'topic "a.v1"'),
        (spec('"email"', '"webhook"'), 'channel "email"'),
        (spec("}\n", "}\nmore = {}"), '"more" is a new required'),
        ({"email.md": "{{ more }}"}, '"more" is a new required'),
        (spec('"string"', '"integer"'), "no longer takes string"),
        (spec('"string"', '"string", maxLength = 9'), "maxLength = 9"),
        (spec('"string"', '"string", enum = ["A-1"]'), "narrowed to"),
        (spec('"string"', '"string", format = "uuid"'), "format"),
        (spec('"string"', '["string", "integer"]'), None),
        (spec("}\n", "}\nmore = { default = 1 }"), None),
        ({"email.md": "{{ more | default('x') }}"}, None),
    ],
)
def test_changes_that_break_callers_are_named(edits, named):
    changes = breaking_changes(load(folder(GOOD)), load(with_edits(folder(GOOD), folder(edits))))
    assert [named in change.message for change in changes] == ([True] if named else [])


def test_a_narrowing_deep_inside_a_list_is_found_and_a_widening_is_not():
    wide, narrow = (
        load(folder(GOOD | spec('"string"', f'"array", items.properties.n.type = "{kind}"')))
        for kind in ("number", "integer")
    )
    assert '"order[].n"' in breaking_changes(wide, narrow)[0].message
    assert breaking_changes(narrow, wide) == []
