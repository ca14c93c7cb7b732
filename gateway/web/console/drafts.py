"""A template as it stands in someone's editor. The browser holds it, and sends it with each request."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateway.common import jsoncodec
from gateway.kinds import VIEWS
from gateway.model.problems import DECODING_ERRORS, Refused
from gateway.rendering.errors import Broken, TemplateProblem
from gateway.rendering.files import TENANTS, Files
from gateway.rendering.images import is_image
from gateway.templating import Template, preview, with_edits
from gateway.templating.catalogue import load_one, split_by_code
from gateway.templating.previews import sample_parameters
from gateway.web.console.messages import Display, display
from gateway.web.console.visit import indented

# Nothing hidden, and nothing above the folder.
_PATH = re.compile(r"(?:[^./\\~#\0][^/\\\0]{0,200}/){1,4}[^./\\~#\0][^/\\\0]{0,200}")


class Draft(Struct, forbid_unknown_fields=True):
    files: dict[str, str]
    # For each file that was changed, added or removed: the version that was opened, or None for a new file.
    edited: dict[str, str | None] = {}
    values: dict[str, str] = {}  # what the author typed in place of an example
    locale: str = ""
    to: str = ""

    def __post_init__(self) -> None:
        self.files = with_edits({}, self.files)
        if not all(map(_PATH.fullmatch, [*self.files, *self.edited])):
            raise ValueError("a file's path must be inside the template folder, such as order.shipped/sms.txt")
        if any(map(is_image, [*self.files, *self.edited])):
            raise ValueError("an image cannot be changed here; put it into the template folder")

    def add_images(self, folder: Files, code: str) -> None:
        """They never pass through the browser, so nothing there can change them."""
        self.files |= {path: text for path, text in folder.items() if is_image(path) and _is_in_reach(path, code)}

    def template(self, code: str) -> Template:
        try:
            return load_one(self.files, code)
        except Broken as error:
            raise Refused(422, f"Fix this first: {error.cause}") from None

    def parameters(self, template: Template) -> dict[str, Any]:
        """A text is typed as it is, and anything else as JSON. A blank leaves an optional parameter out."""
        given = sample_parameters(template)
        for name in given.keys() & self.values.keys():
            typed = self.values[name]
            if not typed.strip() and name in template.spec.parameters.defaults:
                del given[name]
                continue
            try:
                given[name] = typed if isinstance(given[name], str) else jsoncodec.decode(typed)
            except DECODING_ERRORS:
                raise Refused(422, f'the example for "{name}" is not a number or valid JSON') from None
        return given

    def zipped(self, code: str, folder: Path) -> bytes:
        """The template's own files, and the shared ones that were changed."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path, text in sorted(self.files.items()):
                if not path.startswith(f"{code}/") and path not in self.edited:
                    continue
                try:
                    zipped.writestr(path, (folder / path).read_bytes() if is_image(path) else text)
                except OSError as error:
                    raise Refused(409, f"{path} cannot be read ({error.strerror}).") from None
        return archive.getvalue()


class Example(Struct):
    name: str
    text: str
    optional: bool


class Rendering(Struct):
    """While `examples` is None, the template is too broken to render."""

    problems: list[TemplateProblem]
    examples: list[Example] | None = None
    trouble: str = ""  # with the values that the author typed
    views: dict[str, Display] = {}


def files_to_edit(folder: Files, code: str) -> dict[str, str]:
    """Its own texts, those that it names, and all the shared ones, which it may come to name. No tenant's."""
    named = next((files for each, files in split_by_code(folder) if each == code), {})
    wanted = (path for path in folder if path in named or _is_in_reach(path, code))
    return {path: folder[path] for path in wanted if _PATH.fullmatch(path) and not is_image(path)}


def _is_in_reach(path: str, code: str) -> bool:
    return path.startswith((f"{code}/", "_")) and not path.startswith(TENANTS)


def render(draft: Draft, code: str, problems: list[TemplateProblem]) -> Rendering:
    rendering = Rendering(problems)
    try:
        template = draft.template(code)
        optional = template.spec.parameters.defaults
        rendering.examples = [
            Example(name, value if isinstance(value, str) else indented(value), name in optional)
            for name, value in sample_parameters(template).items()
        ]
        result = preview(template, draft.parameters(template), {"locale": draft.locale})
    except Refused as refusal:
        rendering.trouble = refusal.detail
        return rendering
    rendering.trouble = result.errors[0].cause if result.errors else ""
    rendering.views = {name: display(VIEWS[name], rendered) for name, rendered in result.views.items()}
    return rendering
