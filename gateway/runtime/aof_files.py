"""Which files make up a Redis's append-only file. Redis 7 and Valkey lay them out alike."""

from pathlib import Path
from typing import Literal

BASE: Literal["b"] = "b"  # the data as of the last rewrite
INCREMENT: Literal["i"] = "i"  # the writes since


def newest_part(folder: Path, kind: Literal["b", "i"]) -> Path | None:
    """None before the first start. A manifest that is damaged, or names a missing file, is for Redis to refuse."""
    parts = folder / "appendonlydir"
    try:
        manifest = (parts / "appendonly.aof.manifest").read_text(errors="replace")
    except FileNotFoundError:
        return None
    for words in map(str.split, reversed(manifest.splitlines())):
        entry = dict(zip(words[::2], words[1::2], strict=False))
        if entry.get("type") == kind:
            path = parts / entry.get("file", "")
            return path if path.is_file() else None
    return None
