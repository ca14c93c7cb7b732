"""A channel is one folder and one line: the example in docs/architecture.md, added to a copy of the gateway."""

import re
import shutil
from pathlib import Path

from tests.api.helpers import outcome, refused, search
from tests.support import KEYS, auth, new_address

ROOT = Path(__file__).parent.parent


def test_the_documented_example_is_a_whole_channel(deployment):
    folder = deployment.folder  # `python -m` finds packages there first
    for package in ("gateway", "channels"):
        shutil.copytree(ROOT / package, folder / package)
    contract = folder / "channels/contract.py"
    contract.write_text(contract.read_text().replace("Channel = Literal[", 'Channel = Literal["pager", ', 1))
    (folder / "gateway/kinds/pager").mkdir()
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL)
    (folder / "gateway/kinds/pager/__init__.py").write_text(example)

    spec = 'channels = ["email"]\nfallback = ["pager"]\n[parameters]\ntext = { type = "string", examples = ["Hi"] }'
    mail = {"email.subject.txt": "Wake up", "email.txt": "{{ text }}"}
    deployment.write_template("page", {"notification.toml": spec, "pager.txt": "Page: {{ text }}"} | mail)
    assert "pager.adapter" in deployment.run("check").stdout
    assert "Page: Hi" in deployment.run("templates", "preview", "page", "--channel", "pager").stdout
    assert deployment.run("templates", "new", "beep", "--channels", "pager").returncode == 0
    assert deployment.run("templates", "check").returncode == 0

    deployment.settings |= {
        "edition": "development",
        "pager": {"providers": {"own": {"adapter": "capture", "tenants": ["shop"]}}},
    }
    client = deployment.start().client
    deployment.mail.refuse(gone := new_address(), "550 5.1.1 No such user")
    assert outcome(deployment, {"id": "u1", "email": gone}, code="page") == ["failed", "captured"]
    client.put("/recipients/u1", json={}, headers=auth("other"))
    assert outcome(deployment, {"id": "u1"}, code="page", headers=auth("other")) == ["discarded"]
    refused(deployment.post({"id": "u1", "email": gone}, "a" * 80, code="page"))
    [found] = search(deployment, channel="pager", recipient="u1")
    assert (found["provider"], found["address"]) == ("own", "u1")
    assert client.post("/templates/page/preview", json={}).json()["pager"] == "Page: Hi"
    assert 'gateway_workers{channel="pager"}' in client.get("/metrics", headers=auth("metrics")).text
    client.post("/console/sign-in", data={"key": KEYS["admin"]})
    assert "Page: Hello" in client.get(f"/console/deliveries/{found['id']}").text
    assert 'data-pane="pager"' in client.get("/console/templates/page").text
