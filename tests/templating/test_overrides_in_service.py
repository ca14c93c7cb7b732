import os
import shutil

import pytest

from gateway.kinds.sms import render_text
from gateway.templating import Library, Template, library, sampling
from tests.templating.helpers import folder, overrides, scope, write

SPEC = 'channels = ["sms"]\ntopics = ["a.v1"]\n[parameters]\npin = { type = "string", examples = ["1"] }'
NOTE = {"notification.toml": SPEC, "sms.txt": '{{ pin }} {% include "_parts/end.txt" %}'}
SHARED = folder(NOTE) | folder(NOTE | {"sms.txt": "Other"}, code="other") | {"_parts/end.txt": "shared"}
FILES = SHARED | overrides({"_parts/end.txt": "ours"})


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(library, "_SETTLE", 0.01)
    monkeypatch.setattr(library, "_COMPILE_AT_START", 60)
    monkeypatch.setattr(library, "_SURVEY_TURN", 60)


def serving(root, files):
    return Library(write(root, files), lambda catalogue: None)


def said(served, tenant="acme"):
    return render_text(served.current.find("note", tenant), scope({"pin": "1"}))


async def test_edits_reach_a_variant_and_others_leave_it_as_it_was(tmp_path):
    served = serving(tmp_path, FILES)
    variant = served.current.find("note", "acme")
    write(tmp_path, {"other/sms.txt": "New", "_parts/end.txt": "new"})
    await served.reload()
    assert served.current.find("note", "acme") is variant and said(served, "b") == "1 new"
    write(tmp_path, {"note/sms.txt": "Pin " + NOTE["sms.txt"]})
    await served.reload()
    assert said(served) == "Pin 1 ours"
    write(tmp_path, overrides({"_parts/end.txt": "edited"}))
    await served.reload()
    assert said(served) == "Pin 1 edited"
    shutil.rmtree(tmp_path / "_tenants")
    await served.reload()
    assert said(served) == "Pin 1 new"


@pytest.mark.parametrize("compile_at_start", [60, 0])
async def test_an_override_that_is_broken_at_start_up_fails_for_its_tenant_and_code_alone(
    tmp_path, monkeypatch, compile_at_start
):
    monkeypatch.setattr(library, "_COMPILE_AT_START", compile_at_start)
    served = serving(tmp_path, FILES | overrides({"_parts/end.txt": "\n{{"}, "b"))
    await served.reload()
    [reason] = served.rejected
    assert reason.startswith("_tenants/b/_parts/end.txt:2: ")
    assert served.current.find("note", "b") is None and served.is_broken("note", "b")
    assert not any(served.is_broken(*pair) for pair in [("note", "acme"), ("note", "c"), ("other", "b"), ("no", "b")])
    assert served.broken_codes == set() and served.codes_taking("a.v1", "b") == served.codes_taking("a.v1", "c")

    write(tmp_path, {"note/sms.txt": "Pin " + NOTE["sms.txt"]} | folder(NOTE, code="added"))
    await served.reload()
    assert said(served) == "Pin 1 ours" and served.rejected == [reason]
    write(tmp_path, overrides({"_parts/end.txt": "mended"}, "b"))
    await served.reload()
    assert said(served, "b") == "Pin 1 mended" and served.rejected == []


@pytest.mark.parametrize("tenant", ["acme", "new"])
@pytest.mark.parametrize(
    ("path", "text"), [("_parts/end.txt", "{% if %}"), ("_parts/end.txt", "{{ pn }}"), ("note/notification.toml", "[")]
)
async def test_an_edit_that_breaks_an_override_leaves_the_last_good_set(tmp_path, tenant, path, text):
    served = serving(tmp_path, FILES)
    good = served.current
    write(tmp_path, overrides({path: text}, tenant))
    await served.reload()
    write(tmp_path, {"other/sms.txt": "New"})
    await served.reload()
    [reason] = served.rejected
    assert served.current is good and reason.startswith(f"_tenants/{tenant}/{path}:1: ")
    assert not served.is_broken("note", tenant)


@pytest.mark.parametrize("edit", ["{{", "{{ absent }}"])
async def test_a_shared_edit_that_breaks_only_a_variant_is_rejected(tmp_path, edit):
    own = overrides({"_parts/end.txt": '{% include "_parts/rare.txt" %}'})
    served = serving(tmp_path, SHARED | own | {"_parts/rare.txt": "rare"})
    write(tmp_path, {"_parts/rare.txt": edit})
    await served.reload()
    assert said(served) == "1 rare"
    assert served.rejected[0].startswith("_parts/rare.txt:1: with the files in _tenants/acme/: ")


def lock(monkeypatch, locked):
    """Permissions do not hold for root, so the refusal is played."""
    scandir = os.scandir

    def guarded(path):
        if path == str(locked):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)


@pytest.mark.parametrize("locked", ["_tenants/acme", "_tenants/acme/_parts"])
def test_a_tenants_folder_that_cannot_be_read_does_not_fall_back(tmp_path, monkeypatch, locked):
    lock(monkeypatch, write(tmp_path, FILES) / locked)
    served = serving(tmp_path, {})
    assert served.is_broken("note", "acme") and said(served, "b") == "1 shared"
    assert served.rejected[0].startswith(locked)


@pytest.mark.parametrize("locked", ["_tenants", "_tenants/acme"])
async def test_overrides_that_become_unreadable_stay_in_service(tmp_path, monkeypatch, locked):
    served = serving(tmp_path, FILES)
    lock(monkeypatch, tmp_path / locked)
    await served.reload()
    assert said(served) == "1 ours" and served.rejected[0].startswith(locked)


def test_a_tenants_spec_decides_which_events_it_takes(tmp_path):
    moved = SPEC.replace("a.v1", "b.v1")
    own = overrides({"note/notification.toml": moved}) | overrides({"note/notification.toml": moved + "["}, "broken")
    served = serving(tmp_path, SHARED | own)
    taking = {
        tenant: [sorted(served.codes_taking(topic, tenant)) for topic in ("a.v1", "b.v1")]
        for tenant in ("acme", "broken", "plain")
    }
    assert taking == {
        "acme": [["other"], ["note"]],
        "broken": [["note", "other"], ["note"]],
        "plain": [["note", "other"], []],
    }


async def test_the_work_grows_with_tenants_plus_codes_and_not_their_product(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_FOR_OTHERS", 0)
    monkeypatch.setattr(sampling, "_MOST_FOR_OTHERS_IN_AN_EDIT", 0)
    files = {"_parts/end.txt": "shared"}
    for number in range(30):
        files |= folder(NOTE, code=f"c{number}") | overrides({"_parts/end.txt": f"End {number}"}, f"t{number}")
    built, build = [], Template.__init__
    monkeypatch.setattr(Template, "__init__", lambda self, *given: built.append(given[0]) or build(self, *given))
    served = serving(tmp_path, files)
    assert len(built) == 30 + 30 + 29  # the shared ones, one tenant with each code, and each other tenant once
    built.clear()
    write(tmp_path, {"c7/sms.txt": "Pin " + NOTE["sms.txt"]})
    await served.reload()
    assert built == ["c7", "c7"] and served.rejected == []
