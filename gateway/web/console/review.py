"""What stands between an author's edit and the folder. All of it is slow enough to belong on a thread."""

from collections.abc import Callable, Collection, Iterable, Iterator

from gateway.health import editions
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import Files
from gateway.settings import Settings
from gateway.templating import Catalogue
from gateway.templating.authoring.checks import Checked, Report, check
from gateway.templating.authoring.compatibility import breaking_changes
from gateway.templating.catalogue import split_by_code
from gateway.templating.spec import SPEC


def review_draft(settings: Settings, in_service: Catalogue, code: str, files: Files) -> list[TemplateProblem]:
    """While the author types: `files` are only this template's, and the shared ones."""
    report = _check(files, [code])
    found = [each for each in report.problems if each.path in files or each.path.startswith(f"{code}/")]
    # A misspelt name also looks like a new required parameter, which would mislead: errors come first.
    if not any(each.severity == "error" for each in found):
        found += _harm(settings, in_service, report, [code], code)
    return _by_severity(found)


def review_save(
    settings: Settings, in_service: Catalogue, code: str, before: Files, after: Files
) -> list[TemplateProblem]:
    """The errors that forbid saving. One that is elsewhere in the folder already holds nobody up."""
    old, new = dict(split_by_code(before)), dict(split_by_code(after))
    touched = {each for each in old.keys() | new.keys() if old.get(each) != new.get(each)}
    report = _check(after, touched)
    known = {(each.path, each.message) for each in _check(before, touched).errors} if report.errors else set()
    errors = [
        each
        for each in report.errors
        if (each.path, each.message) not in known or before.get(each.path) != after.get(each.path)
    ]
    return _by_severity(errors or _harm(settings, in_service, report, touched, code))


def _check(files: Files, codes: Collection[str]) -> Report:
    """The checks of the set as a whole, with trial renderings only for these codes."""

    def some(one: Callable[[str, Files], Checked], every: Iterable[str], own: Iterable[Files]) -> Iterator[Checked]:
        return (one(code, its) for code, its in zip(every, own, strict=True) if code in codes)

    return check(files, some)


def _harm(
    settings: Settings, in_service: Catalogue, report: Report, codes: Collection[str], code: str
) -> list[TemplateProblem]:
    """What a valid template can still do to callers, to recipients and to this deployment."""
    edited = report.catalogue
    serving = Catalogue({each: in_service.templates[each] for each in codes if each in in_service.templates})
    found = breaking_changes(serving, edited)
    if objection := editions.objection(settings, in_service, edited):
        found.append(TemplateProblem(f"{code}/{SPEC}", 1, f"this cannot go into service: {objection}"))
    return found


def _by_severity(problems: list[TemplateProblem]) -> list[TemplateProblem]:
    return sorted(set(problems), key=lambda each: (each.severity, each))
