"""What kind of file an attachment is. The table is our own, since the system's differs from host to host."""

import codecs
import re

UNKNOWN = "application/octet-stream"

_OFFICE, _OPEN_DOCUMENT = "application/vnd.openxmlformats-officedocument", "application/vnd.oasis.opendocument"
_SUFFIXES = {
    "application/epub+zip": "epub",
    "application/gzip": "gz tgz",
    "application/json": "json",
    "application/msword": "doc",
    "application/pdf": "pdf",
    "application/rtf": "rtf",
    "application/vnd.apple.pkpass": "pkpass",
    "application/vnd.apple.pkpasses": "pkpasses",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-outlook": "msg",
    "application/vnd.ms-powerpoint": "ppt",
    "application/x-7z-compressed": "7z",
    "application/x-tar": "tar",
    "application/xml": "xml",
    "application/yaml": "yaml yml",
    "application/zip": "zip",
    f"{_OFFICE}.presentationml.presentation": "pptx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OPEN_DOCUMENT}.presentation": "odp",
    f"{_OPEN_DOCUMENT}.spreadsheet": "ods",
    f"{_OPEN_DOCUMENT}.text": "odt",
    "audio/mp4": "m4a",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg opus",
    "audio/wav": "wav",
    "image/avif": "avif",
    "image/bmp": "bmp",
    "image/gif": "gif",
    "image/heic": "heic",
    "image/jpeg": "jpg jpeg",
    "image/png": "png",
    "image/svg+xml": "svg",
    "image/tiff": "tif tiff",
    "image/webp": "webp",
    "text/calendar": "ics",
    "text/csv": "csv",
    "text/html": "html htm",
    "text/markdown": "md",
    "text/plain": "txt log",
    "text/tab-separated-values": "tsv",
    "text/vcard": "vcf",
    "video/mp4": "mp4",
    "video/quicktime": "mov",
    "video/webm": "webm",
}
_BY_SUFFIX = {suffix: media_type for media_type, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
    "text/calendar": rb"(?:\xef\xbb\xbf)?BEGIN:VCALENDAR",
}
_PIECE_BYTES = 1024 * 1024  # a large file is not held as text all at once


def type_by_content(content: bytes) -> str:
    return next((media_type for media_type, start in _SIGNATURES.items() if re.match(start, content)), UNKNOWN)


def label(stated: str, filename: str, content: bytes) -> str:
    """The stated content type, with what it leaves open filled in."""
    if stated == UNKNOWN:
        _, dot, suffix = filename.strip().lower().rpartition(".")
        stated = (dot and _BY_SUFFIX.get(suffix)) or type_by_content(content)
    # Without a charset, text counts as ASCII.
    if stated.startswith("text/") and "charset=" not in stated.lower() and _needs_utf8(content):
        return f"{stated}; charset=utf-8"
    return stated


def _needs_utf8(content: bytes) -> bool:
    if content.isascii():
        return False
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(content), _PIECE_BYTES):
            decoder.decode(content[start : start + _PIECE_BYTES])
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True
