"""The files of a new template or translation, ready to edit."""

import json
from collections.abc import Sequence

from gateway.rendering.files import Files
from gateway.templating.folder import SAMPLES, read_file
from gateway.templating.spec import SPEC
from gateway.templating.template import BASE_LAYOUT, SMS, SUBJECT, WEBHOOK, Template

_LAYOUT_FILES = (BASE_LAYOUT, "_layouts/footer.html")
_GREETING = "Hello{% if recipient.name %} {{ recipient.name }}{% endif %},"
_MJML = """<mjml>
  <mj-body background-color="#f3f4f8">
    <mj-section background-color="#ffffff">
      <mj-column>
        <mj-text font-size="24px" font-weight="700">TITLE</mj-text>
LINES
      </mj-column>
    </mj-section>
  </mj-body>
</mjml>
"""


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
    if "email" in channels:
        own[SUBJECT] = f"{title}\n"
        own[f"email.{body}"] = _mail(body, title, [_GREETING, "Write your message here.", *facts])
    if "sms" in channels:
        own[SMS] = " ".join([f"{title}.", *facts]) + "\n"
    files = {f"{code}/{name}": text for name, text in own.items()}
    if "email" in channels and body in ("md", "html") and BASE_LAYOUT not in existing:
        files |= {path: read_file(SAMPLES, path) for path in _LAYOUT_FILES if path not in existing}
    return files


def _likely_schema(name: str) -> str:
    words = set(name.lower().split("_"))
    if words & {"amount", "price", "total", "count", "quantity"}:
        return 'type = "number", examples = [12]'
    if words & {"date", "due"}:
        return 'type = "string", examples = ["2030-03-01"]'
    return 'type = "string", examples = ["Example"]'


def _mail(body: str, title: str, lines: list[str]) -> str:
    if body == "html":
        content = "\n".join([f"<h1>{title}</h1>", *(f"<p>{line}</p>" for line in lines)])
        return f'{{% extends "{BASE_LAYOUT}" %}}\n{{% block content %}}\n{content}\n{{% endblock %}}\n'
    if body == "mjml":
        content = "\n".join(f"        <mj-text>{line}</mj-text>" for line in lines)
        return _MJML.replace("LINES", content).replace("TITLE", title, 1)
    return "\n\n".join([f"# {title}", *lines] if body == "md" else lines) + "\n"


def new_translation(template: Template, locale: str) -> dict[str, str]:
    """A copy of the template's words, for a translator to replace."""
    originals = {name: body for name, body in template.bodies[""].items() if name != WEBHOOK}
    return {f"{template.code}/{locale}/{name}": template.files[body.path] for name, body in originals.items()}
