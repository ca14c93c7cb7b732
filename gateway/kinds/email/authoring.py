"""A new template's mail, and what an author should change in one."""

from collections.abc import Iterator, Sequence

from gateway.kinds.contract import Choice, RenderedEmail
from gateway.kinds.email.mail import BASE_LAYOUT, MARKUP, SUBJECT, TEXT
from gateway.kinds.email.slips import left_open
from gateway.rendering.errors import Misplaced, TemplateProblem

_GMAIL_CLIPS_AT = 102_000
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


def new_mail(title: str, facts: Sequence[str], format: str) -> dict[str, str]:
    lines = [_GREETING, "Write your message here.", *facts]
    return {SUBJECT.files[0]: f"{title}\n", f"email.{format}": _mail(format, title, lines)}


def _mail(body: str, title: str, lines: list[str]) -> str:
    if body == "html":
        content = "\n".join([f"<h1>{title}</h1>", *(f"<p>{line}</p>" for line in lines)])
        return f'{{% extends "{BASE_LAYOUT}" %}}\n{{% block content %}}\n{content}\n{{% endblock %}}\n'
    if body == "mjml":
        content = "\n".join(f"        <mj-text>{line}</mj-text>" for line in lines)
        return _MJML.replace("LINES", content).replace("TITLE", title, 1)
    return "\n\n".join([f"# {title}", *lines] if body == "md" else lines) + "\n"


def review_mail(choice: Choice, mail: RenderedEmail | None, has_category: bool) -> Iterator[TemplateProblem]:
    markup, text = choice.get(MARKUP.name), choice.get(TEXT.name)
    for each in filter(None, (markup, text)) if has_category else ():
        if not any("unsubscribe_url" in file.uses.names for file in each.reach()):
            yield TemplateProblem(
                each.path, 1, "add a link to {{ unsubscribe_url }}: this mail has a category", "warning"
            )
    if not mail:
        return
    if not mail.subject:
        yield TemplateProblem(choice[SUBJECT.name].path, 1, "write a subject: it comes out empty")
    if (body := text or markup) and not mail.text.strip():
        yield TemplateProblem(body.path, 1, "write some text: the mail comes out empty")
    if markup and (line := left_open(markup.sources(), mail.html or "")):
        advice = "close the comment or tag that starts here: with the examples nothing does, and it hides what follows"
        if problem := markup.place(Misplaced(advice, "", line[max(line.find("<!--"), 0) :])).problem:
            yield problem
    if markup and len((mail.html or "").encode()) > _GMAIL_CLIPS_AT:
        yield TemplateProblem(markup.path, 1, "shorten this: Gmail cuts off HTML beyond about 102 KB", "warning")
