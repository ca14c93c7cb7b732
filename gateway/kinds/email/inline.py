"""The images that a mail's HTML shows by `cid:`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

from channels.contract import Attachment
from gateway.kinds.contract import RenderedEmail
from gateway.model.problems import Refused, checked
from gateway.model.requests import AttachmentIn
from gateway.rendering.images import CONTENT_ID, CONTENT_ID_RULE, data_url, outside_comments

_CID = re.compile(r"""cid:([^\s"'()<>&,;]+)""")
_OPENS_A_URL = re.compile(r"""(?:\b(?:src|srcset|background|poster|href)\s*=|url\()\s*(?:["']|&quot;)?\s*\Z""", re.I)
_LONGEST_OPENING = 40
_LONGEST_TAG = 16_384  # bounds the search back, in a text that a caller has filled with `url(cid:`
_MOST_EMBEDDED = 8_000_000  # characters: a loop may show one image thousands of times
_STAND_IN = data_url(
    "image/svg+xml",
    b'<svg xmlns="http://www.w3.org/2000/svg" width="160" height="60"><rect width="160" height="60" fill="#e5e7eb"/>'
    b'<text x="80" y="34" font-family="sans-serif" font-size="13" text-anchor="middle">Attached image</text></svg>',
)


def read_content_id(text: str) -> str:
    """As a request gives it: bare, as in the header, or as in the HTML. Raises ValueError."""
    bare = text.removeprefix("<").removesuffix(">").removeprefix("cid:")
    if text and not CONTENT_ID.fullmatch(bare):
        raise ValueError(f"a content id is {CONTENT_ID_RULE}")
    return bare


def _references(html: str) -> Iterator[re.Match[str]]:
    """Those in a tag or a style sheet. A value is escaped, so it can open neither."""
    for found in outside_comments(html, _CID.finditer(html)):
        at = found.start()
        if _OPENS_A_URL.search(html, max(at - _LONGEST_OPENING, 0), at):
            tag = html.rfind("<", max(at - _LONGEST_TAG, 0), at)
            if tag >= 0 and (html.find(">", tag, at) < 0 or html[tag : tag + 6].lower() == "<style"):
                yield found


def content_ids(html: str | None) -> list[str]:
    return list(dict.fromkeys(unquote(found[1]) for found in _references(html or "")))


def require_images(
    mail: RenderedEmail, own: Iterable[str], attached: Sequence[AttachmentIn], has_secrets: bool
) -> None:
    """Refuses a request that leaves a `cid:` naming nothing. The template's `own` are not the caller's to bring."""
    known = {*own, *(image.content_id for image in mail.images)}
    for position, file in enumerate(attached):
        known.add(checked(read_content_id, file.content_id or "", f"/attachments/{position}/content_id"))
    for name in content_ids(mail.html):
        if name not in known:
            # It may be made of a parameter, and so of a secret.
            shown = "an image" if has_secrets else f"cid:{name[:200]}"
            raise Refused(422, f"the mail shows {shown}, and no attachment has that content_id", "/attachments")


def files_to_send(mail: RenderedEmail, attached: Sequence[Attachment]) -> Sequence[Attachment]:
    """A request's image takes the place of the template's. One that the HTML does not show is a plain attachment."""
    if not (given := {file.content_id for file in attached if file.content_id}):
        return [*mail.images, *attached] if mail.images else attached
    unused = given.difference(content_ids(mail.html))
    return [
        *(image for image in mail.images if image.content_id not in given),
        *(replace(file, content_id="") if file.content_id in unused else file for file in attached),
    ]


def for_a_browser(mail: RenderedEmail) -> str | None:
    """The HTML with the template's images in it, and a grey box for each that a request brings."""
    if not mail.html:
        return mail.html
    urls = {image.content_id: data_url(image.content_type, image.content) for image in mail.images}
    pieces, end, room = [], 0, _MOST_EMBEDDED
    for found in _references(mail.html):
        url = urls.get(unquote(found[1]), _STAND_IN)
        if (room := room - len(url)) < 0:
            break
        pieces += [mail.html[end : found.start()], url]
        end = found.end()
    return "".join([*pieces, mail.html[end:]])
