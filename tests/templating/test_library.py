import asyncio
import shutil

import pytest

from gateway.kinds.sms import render_text
from gateway.templating import Library, library
from tests.templating.helpers import folder, scope, write

SPEC = 'channels = ["sms"]\n[parameters]\npin = { type = "string", examples = ["1"] }'
NOTE = {"notification.toml": SPEC, "sms.txt": "Old {{ pin }}"}
FILES = folder(NOTE) | folder(NOTE, code="other")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(library, "_SETTLE", 0.01)
    monkeypatch.setattr(library, "_POLL", 0.02)


def allow(catalogue):
    return None


def said(served):
    return render_text(served.current.templates["note"], scope({"pin": "1"}))


async def test_an_edit_applies_and_leaves_the_other_templates_as_they_were(tmp_path):
    served = Library(write(tmp_path, FILES), allow)
    before = served.current.templates
    write(tmp_path, {"note/sms.txt": "New {{ pin }}"})
    await served.reload()
    assert said(served) == "New 1" and render_text(before["note"], scope({"pin": "1"})) == "Old 1"
    assert served.current.templates["other"] is before["other"]


@pytest.mark.parametrize("edit", ["{% if %}", "{{ pn }}", "{% for _ in range(10**9) %}{{ pin }}{% endfor %}", ""])
async def test_a_broken_edit_leaves_the_last_good_set_until_it_is_mended(tmp_path, edit):
    served = Library(write(tmp_path, FILES), allow)
    write(tmp_path, {"note/sms.txt": edit})
    await served.reload()
    assert said(served) == "Old 1" and served.rejected[0].startswith("note/sms.txt:1")
    write(tmp_path, {"note/sms.txt": "Mended"})
    await served.reload()
    assert said(served) == "Mended" and served.rejected == []


async def test_a_veto_holds_back_an_edit_but_not_the_first_load(tmp_path):
    served = Library(write(tmp_path, FILES), lambda catalogue: "no sms" if "sms" in catalogue.channels else None)
    assert served.rejected == []
    write(tmp_path, {"note/sms.txt": "New"})
    await served.reload()
    assert said(served) == "Old 1" and served.rejected == ["no sms"]


@pytest.mark.parametrize("compile_at_start", [60, 0])
async def test_a_typo_at_start_up_takes_down_only_its_own_template(tmp_path, monkeypatch, compile_at_start):
    monkeypatch.setattr(library, "_COMPILE_AT_START", compile_at_start)
    served = Library(write(tmp_path, FILES | {"other/sms.txt": "{{"}), allow)
    assert said(served) == "Old 1"
    write(tmp_path, {"note/sms.txt": "New"})
    await served.reload()
    assert said(served) == "New" and served.broken_codes == {"other"} and len(served.rejected) == 1


async def test_a_folder_may_come_late_and_its_loss_is_ridden_out(tmp_path):
    served = Library(tmp_path / "late", allow)
    assert served.current.templates == {}
    write(tmp_path / "late", FILES)
    await served.reload()
    shutil.rmtree(tmp_path / "late")
    await served.reload()
    assert said(served) == "Old 1" and "missing" in served.rejected[0]


@pytest.mark.parametrize("idle_share", [1, 1e-12], ids=["polling", "file events"])
async def test_a_config_map_swap_is_noticed(tmp_path, monkeypatch, idle_share):
    monkeypatch.setattr(library, "_IDLE_SHARE", idle_share)
    write(tmp_path / "..1", FILES)
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "note").symlink_to("..data/note")
    served = Library(tmp_path, allow)
    watching = asyncio.create_task(served.watch())
    await asyncio.sleep(0.3)  # no race: a swap that comes before it listens must be noticed too
    write(tmp_path / "..2", FILES | {"note/sms.txt": "New {{ pin }}"})
    (tmp_path / "..data_tmp").symlink_to("..2")
    (tmp_path / "..data_tmp").rename(tmp_path / "..data")
    shutil.rmtree(tmp_path / "..1")
    for _ in range(500):
        if said(served) == "Old 1":
            await asyncio.sleep(0.02)
    watching.cancel()
    await asyncio.wait([watching])
    assert said(served) == "New 1" and list(served.current.templates) == ["note"]
