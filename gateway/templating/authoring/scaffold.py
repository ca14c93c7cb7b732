"""The files of a new template or translation, ready to edit."""

import json
from collections.abc import Sequence

from gateway.kinds import FILES, KINDS
from gateway.kinds.email.mail import BASE_LAYOUT
from gateway.rendering.files import Files
from gateway.templating.folder import SAMPLES, read_file
from gateway.templating.spec import SPEC
from gateway.templating.template import Template

_LAYOUT_FILES = (BASE_LAYOUT, "_layouts/footer.html")


def new_template(
    existing: Files, code: str, description: str, channels: Sequence[str], parameters: Sequence[str], body: str
) -> dict[str, str]:
    """`body` is the mail's format: md, html, mjml or txt. The default layout comes too, if the folder has none."""
    title = code.replace(".", " ").replace("_", " ").replace("-", " ").capitalize()
    facts = [f"{name.replace('_', ' ').capitalize()}: {{{{ {name} }}}}" for name in parameters]
    spec = [
        f"description = {json.dumps(description or title, ensure_ascii=False)}",
        f"channels = {json.dumps(list(channels))}",
        "",
        "# What callers send. Each is required unless it has a default; writeOnly = true keeps one secret.",
        "[parameters]",
        *(f"{name} = {{ {_likely_schema(name)} }}" for name in parameters),
    ]
    own = {SPEC: "\n".join(spec) + "\n"}
    for kind in KINDS.values():
        own |= kind.starter(title, facts, body) if kind.name in channels else {}
    files = {f"{code}/{name}": text for name, text in own.items()}
    uses_layout = any(
        BASE_LAYOUT in (*FILES[name][0].shared_files(name), *text.split('"'))
        for name, text in own.items()
        if name in FILES
    )
    if uses_layout and BASE_LAYOUT not in existing:
        files |= {path: read_file(SAMPLES, path) for path in _LAYOUT_FILES if path not in existing}
    return files


def _likely_schema(name: str) -> str:
    words = set(name.lower().split("_"))
    if words & {"amount", "price", "total", "count", "quantity"}:
        return 'type = "number", examples = [12]'
    if words & {"date", "due"}:
        return 'type = "string", examples = ["2030-03-01"]'
    return 'type = "string", examples = ["Example"]'


def new_translation(template: Template, locale: str) -> dict[str, str]:
    """A copy of the template's words, for a translator to replace."""
    originals = {name: body for name, body in template.bodies[""].items() if FILES[name][1].mode != "json"}
    return {f"{template.code}/{locale}/{name}": template.files[body.path] for name, body in originals.items()}
