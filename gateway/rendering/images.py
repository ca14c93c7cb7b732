"""Image files in a template folder. Among its texts each is a `data:` URL, and is stored as they are."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from pybase64 import b64decode, b64encode_as_string

from channels.contract import Attachment
from channels.media_types import type_by_content
from gateway.rendering.files import UNREADABLE, Files
from gateway.rendering.locales import fallbacks

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_IMAGE_BYTES = 512 * 1024
MAX_TEMPLATE_IMAGE_BYTES = 4 * 1024 * 1024  # they are stored in one write
CONTENT_ID = re.compile(r"[A-Za-z0-9_@$+=./-]{1,127}")  # Resend takes no longer one
CONTENT_ID_RULE = "up to 127 ASCII letters, digits and any of _ - . @ $ + = /"

_FILE_NAME = re.compile(r"""cid:(?<!\wcid:)([^\n"'()<>{}:]{1,200}?\.(?i:png|jpe?g|gif|webp|svg))(?![\w@.-])""")

_PASTED = re.compile(r"cid:([\w-]{1,99}\.(?i:png|jpe?g|gif)@[\w.]+|ii_[a-z0-9_]{6,}|part\d+\.\w+\.\w+@[\w.-]+)")
_CONDITION = re.compile(r"<!--\s*\[if", re.IGNORECASE)
_START_OF_A_SHEET = re.compile(r"<style[^<>]*>\s*\Z", re.IGNORECASE)


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def image_as_text(content: bytes) -> str:
    if len(content) > MAX_IMAGE_BYTES:
        return f"{UNREADABLE}shrink this image to {MAX_IMAGE_BYTES // 1024} KiB, or link to it"
    if not (media_type := type_by_content(content)).startswith("image/"):
        return f"{UNREADABLE}save this file as PNG, JPEG, GIF or WebP: it holds none of them"
    return data_url(media_type, content)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode_as_string(content)}"


def images_named(source: str) -> Iterator[re.Match[str]]:
    """Each `cid:` that an author wrote with the whole name of an image file, which is group 1."""
    return _FILE_NAME.finditer(source)


def images_pasted(source: str) -> Iterator[re.Match[str]]:
    """Each `cid:` as Outlook, Gmail or Thunderbird make them up. The id is group 1."""
    return _PASTED.finditer(source)


def outside_comments(html: str, matches: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
    """Outlook reads a conditional comment, and all read one that wraps a style sheet."""
    searched = end = 0
    for found in matches:
        at = found.start()
        if (start := html.rfind("<!--", max(searched, end), at)) >= 0:
            end = max(html.find("-->", start + 2), 0)
            if end > at and (_CONDITION.match(html, start) or _START_OF_A_SHEET.search(html, start - 200, start)):
                end = 0
        searched = at
        if at >= end:
            yield found


def places_of(name: str, code: str) -> tuple[str, str]:
    return f"{code}/{name}", f"_layouts/{name}"


class Images:
    """Those of one template. Its files hold only the ones that it names, so no parameter can reach another."""

    def __init__(self, files: Files, code: str, prefix: str) -> None:
        self._code, self._prefix, self._all = code, prefix, files
        self._files = {path: text for path, text in files.items() if is_image(path)}
        self.size = sum(len(text) * 3 // 4 for text in self._files.values())  # in bytes, roughly

    @cached_property
    def named(self) -> frozenset[str]:
        """The ids that are the author's to provide, whether or not there is such a file."""
        sources = [text for path, text in self._all.items() if not is_image(path)]
        return frozenset(found[1] for text in sources for found in (*images_named(text), *images_pasted(text)))

    def path_of(self, name: str, locale: str) -> str | None:
        """The template's own folder comes first; then, as for a partial, the language, and then the tenant."""
        for place in places_of(name, self._code):
            folder, _, leaf = place.rpartition("/")
            for version in (*(f"{folder}/{each}/{leaf}" for each in fallbacks(locale)[:-1]), place):
                for path in (self._prefix + version, version):
                    if path in self._files:
                        return path
        return None

    def get(self, name: str, locale: str) -> Attachment | None:
        path = self.path_of(name, locale)
        if not path or self._files[path].startswith(UNREADABLE) or not CONTENT_ID.fullmatch(name):
            return None
        return _attachment(name, self._files[path])


@lru_cache(256)  # the same object for every mail and template, so that it is encoded once
def _attachment(name: str, url: str) -> Attachment:
    media_type, _, content = url.removeprefix("data:").partition(";base64,")
    return Attachment(name.rpartition("/")[2], media_type, b64decode(content), name)
