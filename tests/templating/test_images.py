import pytest

from gateway.kinds.email.inline import for_a_browser
from gateway.kinds.email.mail import render_mail
from gateway.templating import Library, Template, read_folder
from gateway.templating.authoring.checks import check
from gateway.templating.catalogue import load_one
from tests.support.images import png
from tests.templating.helpers import MAIL, folder, overrides, scope, write

IMG = '<p>Hello</p>\n<img src="cid:logo.png">'
MJML = '<mjml><mj-body><mj-section><mj-column><mj-image src="cid:logo.png"/></mj-column></mj-section></mj-body></mjml>'
LAYOUT = {"_layouts/base.html": IMG + "{% block content %}{% endblock %}"}


@pytest.fixture
def files(tmp_path):
    return lambda own, shared=None: read_folder(write(tmp_path, folder(MAIL | own, shared)))


def sent(files, parameters=None, tenant="", **recipient):
    template = Template.from_bundle(load_one(files, "note", tenant).bundle)
    return {each.content_id: each.content for each in render_mail(template, scope(parameters, **recipient)).images}


@pytest.mark.parametrize("place", ["note", "_layouts"])
@pytest.mark.parametrize(
    ("own", "shared"),
    [
        ({"email.html": IMG + IMG}, {}),
        ({"email.html": "<style>p { background: url('cid:logo.png') }</style><p>Hello</p>"}, {}),
        ({"email.html": '{% set logo = "cid:logo.png" %}Hello <img src="{{ logo }}">'}, {}),
        ({"email.md": "Hello ![Shop](cid:logo.png)"}, {}),
        ({"email.md": "Hello"}, LAYOUT),
        ({"email.mjml": MJML, "email.txt": "Hello"}, {}),
    ],
)
def test_a_named_image_goes_with_the_mail(files, place, own, shared):
    found = files(own, shared | {f"{place}/logo.png": png(1), f"{place}/email.png": png(2)})
    assert sent(found) == {"logo.png": png(1)}
    assert check(found).problems == []


def test_an_image_is_overridden_and_translated_as_a_partial_is(files):
    images = {"_layouts/logo.png": png(1), "_layouts/de/logo.png": png(2)} | overrides({"_layouts/logo.png": png(3)})
    found = files(
        {"email.md": "Hello", "de/email.md": "Hallo"}, LAYOUT | images | overrides({"note/logo.png": png(4)}, "b")
    )
    got = [sent(found), sent(found, locale="de-AT"), sent(found, tenant="acme"), sent(found, tenant="b")]
    assert [each["logo.png"] for each in got] == [png(1), png(2), png(3), png(4)]


@pytest.mark.parametrize("name", ["private.png", "../other/private.png", "note/private.png", "notification.toml"])
def test_a_parameter_reaches_no_file_that_the_author_did_not_name(files, name):
    page = '<img src="cid:{{ name }}" alt="note/private.png"><img src="{{ url }}">'
    found = files({"email.html": page, "private.png": png()}, {"other/private.png": png()})
    assert sent(found, {"name": name, "url": f"cid:{name}"}) == {}


def test_only_images_that_show_are_sent_and_a_text_shows_none(files):
    found = files({"email.html": f"{{% if vip %}}{IMG}{{% endif %}}<p>{{{{ text }}}}</p>", "logo.png": png()})
    text = '<img src="cid:logo.png"> src=cid:logo.png url(cid:logo.png)'
    assert sent(found, {"vip": False, "text": text}) == {}
    assert sent(found, {"vip": True, "text": text}) == {"logo.png": png()}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("logo.png", None, 'note/email.html:2: error: there is no image "logo.png"'),
        ("logo.png", png() + bytes(512 * 1024), "note/logo.png:1: error: shrink this image to 512 KiB"),
        ("logo.png", b"version https://git-lfs", "note/logo.png:1: error: save this file as PNG"),
        ("my logo.png", png(), "note/email.html:2: error: rename the image"),
        ("logo.svg", b"<svg/>", "note/email.html:2: error: use a PNG"),
    ],
    ids=["missing", "large", "no image", "name", "svg"],
)
def test_an_image_that_cannot_be_sent_fails_the_check_but_not_the_mail(files, name, content, problem):
    page = IMG.replace("logo.png", name) + '{# <img src="cid:old.png"> #}<img src="cid:attached">'
    found = files({"email.html": page} | ({name: content} if content else {}))
    [error] = check(found).errors
    assert f"{error.path}:{error.line}: error: {error.message}".startswith(problem)
    assert sent(found) == {}


def test_a_template_cannot_hold_too_much_to_store(files):
    images = {f"{number}.png": png() + bytes(500_000) for number in range(9)}
    [error] = check(files({"email.html": "".join(f'<img src="cid:{name}">' for name in images)} | images)).errors
    assert "4 MiB in all" in error.message


def test_a_preview_of_an_image_in_a_loop_stays_small(files):
    found = files({"email.html": f"{{% for _ in range(500) %}}{IMG}{{% endfor %}}", "logo.png": png() + bytes(500_000)})
    assert 500_000 < len(for_a_browser(render_mail(load_one(found, "note"), scope()))) < 9_000_000


async def test_deleting_an_image_in_use_does_not_go_into_service(tmp_path, files):
    files({"email.html": IMG, "logo.png": png()})
    library = Library(tmp_path, lambda catalogue: None)
    (tmp_path / "note/logo.png").unlink()
    await library.reload()
    assert "there is no image" in library.rejected[0]
    assert library.current.templates["note"].images.get("logo.png", "").content == png()


OLD = '<img src="cid:old.png">'


@pytest.mark.parametrize(
    ("name", "source", "is_shown"),
    [
        ("email.html", f"<!-- {OLD}\n{OLD} -->", False),
        ("email.html", '<code>&lt;img src="cid:old.png"&gt;</code>', False),
        ("email.md", f"é `{OLD}`\n\n```\n{OLD}\n```\n\n    {OLD}\n", False),
        ("email.md", f"- a\n\n    {OLD}", True),
        ("email.html", f"<!-- a -->{OLD}<!-- b -->", True),
        ("email.html", f"<!--[if mso]>{OLD}<![endif]-->", True),
        ("email.html", f"<!--[if !mso]><!-->{OLD}<!--<![endif]-->", True),
        ("email.html", '<style media="all"><!-- p { background: url(cid:old.png) } --></style>', True),
    ],
)
def test_only_an_image_that_shows_is_needed_or_sent(files, name, source, is_shown):
    own = {name: f"Hello\n\n{source}"}
    assert bool(check(files(own)).errors) == is_shown
    assert bool(sent(files(own | {"old.png": png()}))) == is_shown


@pytest.mark.parametrize("id", ["image001.png@01D9A1B2.3C4D5E60", "ii_lk3x9a0b1", "part1.A1b2.C3d4@example.com"])
def test_an_image_pasted_from_another_mail_is_warned_of(files, id):
    [problem] = check(files({"email.html": IMG.replace("logo.png", id)})).problems
    assert (problem.line, problem.severity, id in problem.message) == (2, "warning", True)
