"""What stands between an author's edit and the folder. All of it is slow enough to belong on a thread."""

from gateway.health import editions
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import TENANTS, Files
from gateway.settings import Settings
from gateway.templating import Catalogue
from gateway.templating.authoring.checks import Report, check
from gateway.templating.authoring.compatibility import breaking_changes
from gateway.templating.layers import Layers
from gateway.templating.sampling import pairs_to_try
from gateway.templating.spec import SPEC


def review_draft(settings: Settings, in_service: Catalogue, code: str, files: Files) -> list[TemplateProblem]:
    """While the author types: `files` are only this template's, and the shared ones. Overrides wait for the save."""
    files = {path: text for path, text in files.items() if not path.startswith(TENANTS)}
    report = check(files, only=[(code, "")])
    found = [each for each in report.problems if each.path in files or each.path.startswith(f"{code}/")]
    # A misspelt name also looks like a new required parameter, which would mislead: errors come first.
    if not any(each.severity == "error" for each in found):
        serving = Catalogue(in_service.only([code]).templates)
        found += _harm(settings, in_service, serving, report, code)
    return _by_severity(found)


def review_save(
    settings: Settings, in_service: Catalogue, code: str, before: Files, after: Files
) -> list[TemplateProblem]:
    """The errors that forbid saving. One that is elsewhere in the folder already holds nobody up."""
    old = Layers(before)
    new = Layers(after, old)
    variants = [*pairs_to_try(new, old), *pairs_to_try(old, new)]
    codes = {each for each in {*old.shared.own, *new.shared.own} if old.files_for(each) != new.files_for(each)}
    codes.update(each for each, _ in variants)
    touched = dict.fromkeys([*((each, "") for each in codes), *variants])
    report = check(after, only=touched)
    known = {(each.path, each.message) for each in check(before, only=touched).errors} if report.errors else set()

    def is_the_authors(error: TemplateProblem) -> bool:
        # An override that was broken already may show in a shared file, whose author can do nothing about it.
        shows_here = error in report.caused_by_overrides and not error.path.startswith(TENANTS)
        is_edited = before.get(error.path) != after.get(error.path)
        return (error.path, error.message) not in known or (is_edited and not shows_here)

    errors = list(filter(is_the_authors, report.errors))
    return _by_severity(errors or _harm(settings, in_service, in_service.only(codes), report, code))


def _harm(
    settings: Settings, in_service: Catalogue, serving: Catalogue, report: Report, code: str
) -> list[TemplateProblem]:
    """What a valid edit of the templates in `serving` can still do to callers, recipients and this deployment."""
    edited = report.catalogue
    found = breaking_changes(serving, edited)
    if objection := editions.objection(settings, in_service, edited):
        found.append(TemplateProblem(f"{code}/{SPEC}", 1, f"this cannot go into service: {objection}"))
    return found


def _by_severity(problems: list[TemplateProblem]) -> list[TemplateProblem]:
    return sorted(set(problems), key=lambda each: (each.severity, each))
