"""The list of templates, and the editor with what it asks of the server."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from msgspec import Raw
from starlette.responses import Response

from channels.contract import CHANNELS
from gateway.common import jsoncodec
from gateway.intake import Intake, Submission
from gateway.kinds import FILES
from gateway.model.problems import Refused, checked
from gateway.model.requests import NotifyRequest, Recipient
from gateway.rendering.files import Files
from gateway.rendering.images import is_image
from gateway.rendering.locales import normalize_locale
from gateway.telemetry import logs
from gateway.templating import Catalogue, read_folder
from gateway.templating.authoring.scaffold import new_template, new_translation
from gateway.templating.catalogue import CODE, CODE_RULE
from gateway.templating.spec import SPEC
from gateway.web.console import drafts, saving
from gateway.web.console.drafts import Draft
from gateway.web.console.review import review_draft, review_save
from gateway.web.console.visit import Visit, link
from gateway.web.wire import body_of, parse, reply

T = TypeVar("T")
_MAX_DRAFT_BYTES = 8_000_000
# What an author sees on a file's tab, in the order of the tabs.
_LABELS = {name: part.label for name, (_, part) in FILES.items()} | {SPEC: "Settings"}
# One thread, so that however many authors there are, the event loop competes with only one of them.
_thread = ThreadPoolExecutor(1, "console")


async def _aside(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_thread, work)


async def _draft(visit: Visit) -> tuple[str, Draft]:
    body = await body_of(visit.request, _MAX_DRAFT_BYTES)
    code, draft = visit.request.path_params["code"], parse(jsoncodec.decoder(Draft), body)
    await _aside(lambda: draft.add_images(visit.gateway.library.files, code))
    return code, draft


async def catalogue(visit: Visit, error: str = "") -> Response:
    library = visit.gateway.library
    return visit.page(
        "templates",
        422 if error else 200,
        templates=[library.current.templates[code] for code in sorted(library.current.templates)],
        broken=sorted(library.broken_codes),
        rejected=library.rejected,
        channels=CHANNELS,
        error=error,
    )


async def show(visit: Visit) -> Response:
    code, folder = visit.request.path_params["code"], visit.gateway.library.folder
    files = await _aside(lambda: drafts.files_to_edit(read_folder(folder), code))
    if code.startswith("_") or not any(path.startswith(f"{code}/") for path in files):
        raise Refused(404, "The template folder has no template with this code.")
    return _editor(visit, code, files, {})


async def start_new(visit: Visit) -> Response:
    """Nothing is written until the author saves."""
    query, code = visit.query, visit.query.get("code", "")
    channels = [channel for channel in CHANNELS if channel in query]
    parameters = list(dict.fromkeys(query.get("parameters", "").replace(",", " ").split()))
    folder = await _aside(partial(read_folder, visit.gateway.library.folder))
    if not CODE.fullmatch(code):
        return await catalogue(visit, f"A code is made of {CODE_RULE}.")
    if any(path.lower().startswith(f"{code.lower()}/") and not is_image(path) for path in folder):
        return await catalogue(visit, f"There is a template {code} already.")
    if not channels:
        return await catalogue(visit, "Choose at least one channel.")
    added = new_template(folder, code, query.get("description", ""), channels, parameters, "md")
    return _editor(visit, code, drafts.files_to_edit(folder, code), added)


def _editor(visit: Visit, code: str, saved: Files, added: Files) -> Response:
    shown = {path: text.encode(errors="replace").decode() for path, text in saved.items()}
    opened = {
        "code": code,
        "address": link(f"/templates/{code}"),
        "saved": shown,
        "added": added,
        "versions": {path: saving.version_of(text) for path, text in saved.items()},
        "labels": _LABELS,
    }
    read_only = saving.why_read_only(visit.gateway.library.folder)
    if not visit.may_change:
        read_only = "Your key can look, but not save."
    return visit.page("editor", code=code, opened=opened, read_only=read_only)


async def _promised(visit: Visit, code: str) -> Catalogue:
    """What callers may rely on: all that is in service, but for a template made here that none has sent yet."""
    current = visit.gateway.library.current
    drafted, tested, accepted = await visit.gateway.store.figures.counts_for(code, "drafted", "tested", "accepted")
    if not drafted or accepted > tested:
        return current
    return current.only(current.templates.keys() - {code})


async def preview(visit: Visit) -> Response:
    code, draft = await _draft(visit)
    review = partial(review_draft, visit.gateway.settings, await _promised(visit, code), code, draft.files)
    return reply(await _aside(lambda: drafts.render(draft, code, review())))


async def translate(visit: Visit) -> Response:
    code, draft = await _draft(visit)
    locale, template = checked(normalize_locale, draft.locale, ""), await _aside(lambda: draft.template(code))
    if locale in template.locales:
        raise Refused(422, f"There is a {locale} translation already.")
    return reply({"locale": locale, "files": new_translation(template, locale)})


async def download(visit: Visit) -> Response:
    (code, draft), folder = await _draft(visit), visit.gateway.library.folder
    return Response(await _aside(lambda: draft.zipped(code, folder)), media_type="application/zip")


async def save(visit: Visit) -> Response:
    (code, draft), library = await _draft(visit), visit.gateway.library
    edits = {path: draft.files.get(path) for path in draft.edited}
    before = library.current
    review = partial(review_save, visit.gateway.settings, await _promised(visit, code), code)
    problems, versions = await _aside(lambda: saving.save(library.folder, edits, draft.edited, review))
    if problems:
        return reply({"problems": problems})
    logs.event("info", "template saved", key=visit.caller.name, files=sorted(edits))
    if code not in before.templates and code not in library.broken_codes:
        await visit.gateway.store.figures.count(f"drafted|{code}", 1)
    await library.reload()
    in_service = library.current is not before and code in library.current.templates
    return reply({"versions": versions, "held_up_by": [] if in_service else library.rejected[:3]})


async def send_test(visit: Visit) -> Response:
    """The draft is sent, saved or not: a notification carries its own copy of its template."""
    (code, draft), gateway = await _draft(visit), visit.gateway
    template, to = await _aside(lambda: draft.template(code)), draft.to.strip()
    library = copy.copy(gateway.library)
    library.current = Catalogue({code: template})
    intake = Intake(gateway.settings, gateway.store, library, gateway.links, gateway.directory, gateway.tenants)
    field = "webhook" if "://" in to else "email" if "@" in to else "phone"
    recipient = Recipient(**{field: to, "locale": draft.locale})
    request = NotifyRequest(code, Raw(jsoncodec.encode(draft.parameters(template))), recipient)
    accepted = await intake.accept(replace(visit.caller, report_to=""), Submission(request))
    await gateway.store.figures.count(f"tested|{code}", 1)
    return reply({"address": link(f"/deliveries/{accepted.id}")})
