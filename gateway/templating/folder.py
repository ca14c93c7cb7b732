"""A template folder as a mapping from relative path to text."""

import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from gateway.rendering.files import TENANTS, UNREADABLE, Files
from gateway.rendering.images import IMAGE_SUFFIXES, image_as_text, is_image

Stamps = dict[str, tuple[int, int, int, int]]

_PACKAGE = Path(__file__).parent.parent
SAMPLES = _PACKAGE / "samples" if (_PACKAGE / "samples").is_dir() else _PACKAGE.parent / "templates"

MAX_FILE_BYTES = 1_000_000
_MAX_DEPTH = 4  # also ends a circle of links
_SUFFIXES = (".toml", ".txt", ".html", ".htm", ".md", ".mjml", ".json", ".css", ".svg", ".j2", ".jinja", ".jinja2")


def _walk(folder: str, prefix: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            # This skips editors' files, and the ..data folders behind a ConfigMap's links.
            if entry.name.startswith((".", "~", "#", "__MACOSX", "lost+found")):
                continue
            try:
                if entry.is_dir():
                    if depth < _MAX_DEPTH:
                        # A tenant's folder mirrors the whole, so it may be as deep.
                        inner = 0 if prefix == TENANTS else depth + 1
                        yield from _walk(entry.path, f"{prefix}{entry.name}/", inner)
                elif entry.name.lower().endswith(_SUFFIXES + IMAGE_SUFFIXES) and entry.is_file():
                    yield prefix + entry.name, entry.stat()
            except FileNotFoundError:
                continue
            except OSError:  # a folder that we may not enter: reading its spec will say so
                yield f"{prefix}{entry.name}/notification.toml", os.stat(folder)


def scan(folder: Path) -> Stamps:
    """For each file, something that changes when it does. A missing folder has no files."""
    try:
        found = _walk(str(folder), "", 0)
        return {path: (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino) for path, stat in found}
    except OSError:
        return {}


def read_file(folder: Path, path: str) -> str:
    """The text. What is wrong with a file stays in its text, for `check_encoding` to report if it is used."""
    try:
        with open(f"{folder}/{path}", "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1) if os.fstat(file.fileno()).st_size > 65_536 else file.read()
    except OSError as error:
        return f"{UNREADABLE}make this file readable: {error.strerror}"
    if is_image(path):
        return image_as_text(content)
    if len(content) > MAX_FILE_BYTES:
        return f"{UNREADABLE}shorten this file to under 1 MB; show images by cid: rather than pasting them in"
    return _tidy(content.decode("utf-8", "surrogateescape"))


def _tidy(text: str) -> str:
    # Composed accents: "u" followed by a combining mark, unlike "ü", would force an SMS into UCS-2.
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def read_folder(folder: Path) -> dict[str, str]:
    return {path: read_file(folder, path) for path in sorted(scan(folder))}


def with_edits(files: Files, edits: Mapping[str, str | None]) -> dict[str, str]:
    """The folder as it would be with these edits saved. None deletes a file."""
    edited = {**files, **{path: text and _tidy(text) for path, text in edits.items()}}
    return {path: text for path, text in edited.items() if text is not None}
