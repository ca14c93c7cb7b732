"""Writing edits into the template folder."""

import contextlib
import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from gateway.model.problems import Refused
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import Files
from gateway.templating import read_folder, with_edits
from gateway.templating.folder import MAX_FILE_BYTES

_PACKAGE = Path(__file__).resolve().parents[2]
_NEW_FILES = (".toml", ".txt", ".html", ".md", ".mjml", ".json", ".css")


def version_of(text: str | None) -> str | None:
    """None for a file that is not there."""
    return None if text is None else sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def why_read_only(folder: Path) -> str:
    if folder.resolve().is_relative_to(_PACKAGE):
        return "These are the bundled samples. Run “gateway init” for a copy that you can save to."
    return "" if os.access(folder, os.W_OK) else "The template folder is read-only here."


def save(
    folder: Path,
    edits: Mapping[str, str | None],
    opened_at: Mapping[str, str | None],
    review: Callable[[Files, Files], list[TemplateProblem]],
) -> tuple[list[TemplateProblem], dict[str, str | None]]:
    """Write everything and give the new versions, or write nothing and give the problems. None removes a file."""
    if reason := why_read_only(folder):
        raise Refused(409, f"{reason} Download your files instead.")
    try:
        with _locked(folder):
            before = read_folder(folder)
            after = with_edits(before, edits)
            targets = {_place(folder, path, before, after.get(path)): after.get(path) for path in edits}
            _refuse_newer_edits(before, opened_at)
            if problems := review(before, after):
                return problems, {}
            _write(targets)
    except OSError as error:
        raise Refused(409, f"The folder cannot be written ({error.strerror}). Download your files instead.") from None
    return [], {path: version_of(after.get(path)) for path in edits}


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One save at a time, whichever process it is in."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _place(folder: Path, path: str, before: Files, text: str | None) -> Path:
    # Any other kind of file may be there already, unseen: a font, say.
    if path not in before and not path.endswith(_NEW_FILES):
        raise Refused(422, f"{path} cannot be added here: its name must end in one of {', '.join(_NEW_FILES)}.")
    target = (folder / path).resolve()
    # What is written through a link changes a file that was checked under another name, or not at all.
    if target != folder.resolve() / path:
        raise Refused(409, f"{path} is a link to another place, so it is not saved from here. Download it instead.")
    if text and len(text.encode()) > MAX_FILE_BYTES:
        raise Refused(413, f"Shorten {path} to under 1 MB; show images by cid: rather than pasting them in.")
    return target


def _refuse_newer_edits(files: Files, opened_at: Mapping[str, str | None]) -> None:
    if changed := [path for path, version in opened_at.items() if version_of(files.get(path)) != version]:
        detail = f"Someone else changed {', '.join(changed)} after you opened it, so nothing was saved."
        raise Refused(409, f"{detail} Download your version, then reload to see theirs.")


def _write(targets: Mapping[Path, str | None]) -> None:
    """Every file is complete on disk, under a name that the gateway ignores, before the first is renamed."""
    staged: dict[Path, Path] = {}
    try:
        for target, text in targets.items():
            if text is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[target] = target.with_name(f".{secrets.token_hex(8)}.saving")
                with staged[target].open("xb") as file:
                    file.write(text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, staged[target])
        for target in targets:
            if target in staged:
                staged[target].replace(target)
            else:
                target.unlink(missing_ok=True)
    finally:
        for draft in staged.values():
            draft.unlink(missing_ok=True)
