"""The templates in service, kept in step with their folder."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import Files
from gateway.templating.catalogue import Catalogue, naming_tenants
from gateway.templating.folder import Stamps, read_file, scan
from gateway.templating.layers import Layers
from gateway.templating.previews import preview, rests_on_a_guess
from gateway.templating.sampling import pairs_to_try
from gateway.templating.slips import slips
from gateway.templating.spec import SPEC
from gateway.templating.template import Template
from gateway.templating.variants import Pair

T = TypeVar("T")
log = logging.getLogger(__name__)

_COMPILE_AT_START = 0.5  # seconds; the rest compile on first use, and behind the scenes once `watch` runs
_SURVEY_TURN = 1.5  # seconds spent on overrides that nobody has built yet, between two looks at the folder
_POLL = 1.0
_SLOWEST_POLL = 3.0  # a folder too big to look at this often is watched through the system's file events
_IDLE_SHARE = 0.004  # of a core, for looking at the folder
_WORK, _REST = 0.003, 0.001
_SETTLE = 0.2  # a save of several files is read once they have stood still this long


class Library:
    def __init__(self, folder: Path, veto: Callable[[Catalogue], str | None], stand_in: Path | None = None) -> None:
        """`stand_in` serves for as long as there is no such folder."""
        self._folder, self._veto, self._stand_in = folder, veto, stand_in
        self._stamps: Stamps = {}
        self._files: dict[str, str] = {}
        self._scan_cost = 0.0
        self._stopping = threading.Event()  # threads cannot be cancelled, so they look at this
        self._reloading, self._changed, self._to_reconsider = asyncio.Lock(), asyncio.Event(), False
        self._read(self._scan())
        self.current = Catalogue(layers=Layers(self._files))
        deadline = time.monotonic() + _COMPILE_AT_START
        for code, files in self.current.layers.by_code():
            self.current.add(code, files, compiled=time.monotonic() < deadline)
        self._reasons: list[str] = []  # why the newest edit is not in service
        self._all_compiled = time.monotonic() < deadline
        self._unsurveyed = deque(pairs_to_try(self.current.layers))
        self._survey(deadline)
        self._newest = self.current  # in service or not: what it compiled need not be compiled again

    @property
    def folder(self) -> Path:
        return self._stand_in if self._stand_in and not self._folder.exists() else self._folder

    @property
    def files(self) -> Files:
        """The folder as it was last read, whether or not that is in service."""
        return self._files

    @property
    def rejected(self) -> list[str]:
        """Why the newest edit is not in service, and why templates or overrides are left out."""
        return list(dict.fromkeys([*self._reasons, *map(str, self._newest.problems)]))

    @property
    def broken_codes(self) -> frozenset[str]:
        """Codes that are in the folder, and not in service because of a problem in their files."""
        return self.current.broken_codes | (self._newest.broken_codes - self.current.templates.keys())

    def is_broken(self, code: str, tenant: str) -> bool:
        """Whether this tenant's requests for the code fail because of a problem in the shared files, or in its own."""
        if code in self.current.templates:
            return self.current.find(code, tenant) is None
        return code in self.broken_codes

    def codes_taking(self, topic: str, tenant: str) -> list[str]:
        """Broken templates that mention the topic count, or its events would be dropped as taken by nobody."""
        current = self.current
        takes = {template.code: True for template in current.by_topic.get(topic, ())}
        for code in sorted(self.broken_codes):
            takes[code] = _mentions(self._files.get(f"{code}/{SPEC}", ""), topic)
        for code in current.layers.codes_with_own_spec(tenant):
            if code in current.templates and (variant := current.variants.with_own_spec(code, tenant)):
                takes[code] = topic in variant.spec.topics
            elif _mentions(current.layers.tenants[tenant].files[f"{code}/{SPEC}"], topic):
                takes[code] = True
        return [code for code, does in takes.items() if does]

    def reconsider(self) -> None:
        """After a change to what `veto` goes by: an edit that it rejected may be fit for service now."""
        self._to_reconsider = bool(self._reasons)
        self._changed.set()

    async def watch(self) -> None:
        changed, listening = self._changed, None
        try:
            await asyncio.to_thread(self._warn_of_slips)
            while True:
                pause = max(_POLL, self._scan_cost / _IDLE_SHARE)
                if pause > _SLOWEST_POLL and not listening:
                    listening = asyncio.create_task(self._listen(changed))
                if self._all_compiled and not self._unsurveyed:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(pause):
                            await changed.wait()
                changed.clear()
                try:
                    await self.reload()
                except Exception as error:
                    log.exception("The templates could not be reloaded")
                    self._reasons = [f"{self.folder} could not be reloaded: {error}"]
                    await asyncio.sleep(_POLL)
        finally:
            self._stopping.set()
            if listening:
                listening.cancel()
                await asyncio.wait([listening])

    async def _listen(self, changed: asyncio.Event) -> None:
        from watchfiles import awatch

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        while True:
            changed.set()  # for what happened while nobody listened
            with contextlib.suppress(OSError, RuntimeError):  # no such folder, or the system is out of watches
                async for _ in awatch(
                    self.folder, watch_filter=None, step=200, debounce=600, stop_event=self._stopping
                ):
                    changed.set()
            await asyncio.sleep(_SLOWEST_POLL)

    async def reload(self) -> None:
        """Put what is in the folder into service, or say in `rejected` why not."""
        async with self._reloading:
            if not self._all_compiled:
                self.current = self._newest = await asyncio.to_thread(self._build)
                self._all_compiled = True
            is_reconsidered, self._to_reconsider = self._to_reconsider, False
            if not (await asyncio.to_thread(self._look) or is_reconsidered):
                if self._unsurveyed:
                    await asyncio.to_thread(self._survey, time.monotonic() + _SURVEY_TURN)
                return
            candidate = self._newest = await asyncio.to_thread(self._build)
            reasons = await asyncio.to_thread(self._objections, candidate)
            if not reasons and (veto := self._veto(candidate)):
                reasons = [veto]
            if reasons:
                log.warning("A template edit was rejected, and the last good set stays: %s", "; ".join(reasons[:5]))
            else:
                log.info("Templates reloaded: %d in service", len(candidate.templates))
                self.current = candidate
            self._reasons = reasons

    def _warn_of_slips(self) -> None:
        templates = self._paced(self.current.templates.values())
        for slip in sorted({each for template in templates for each in slips(template)}):
            log.warning("A template is in service with a slip: %s", slip)

    def _survey(self, deadline: float) -> None:
        """Build overrides ahead of any request, so that `rejected` names the broken ones."""
        held = None  # while one variant lives, the next need not compile the files that they share
        for pair in self._paced(list(self._unsurveyed)):
            if time.monotonic() >= deadline:
                return
            held = self.current.build(*pair) or held
            self._unsurveyed.popleft()

    def _scan(self) -> Stamps:
        started = time.thread_time()
        stamps = scan(self.folder)
        self._scan_cost = time.thread_time() - started
        return stamps

    def _look(self) -> bool:
        """Read what changed, and say whether anything did."""
        stamps, before = self._scan(), self._files
        for _ in range(10):
            if stamps == self._stamps:
                break
            self._read(stamps)
            time.sleep(_SETTLE)
            stamps = self._scan()
        return self._files != before

    def _read(self, stamps: Stamps) -> None:
        self._files = {
            path: self._files[path] if self._stamps.get(path) == stamp else read_file(self.folder, path)
            for path, stamp in stamps.items()
        }
        self._stamps = stamps

    def _build(self) -> Catalogue:
        catalogue = Catalogue(layers=Layers(self._files, self.current.layers))
        for code, files in self._paced(catalogue.layers.by_code()):
            catalogue.add(code, files, known=self._newest.templates.get(code))
        catalogue.variants.inherit(self.current.variants)
        for _ in self._paced(catalogue.variants_with_own_spec()):
            pass  # read here, so that the event loop finds them ready
        return catalogue

    def _objections(self, candidate: Catalogue) -> list[str]:
        if self.current.templates and not candidate.templates and not candidate.broken:
            return [f"{self.folder} is missing or has no templates; put them back"]
        # What was already left out at start-up does not hold up other edits.
        newly_broken = candidate.broken_codes - self.current.broken_codes
        found = [problem for code in sorted(newly_broken) for problem in candidate.broken[code]]
        found += [] if self.current.unreadable_tenants else candidate.unreadable_tenants
        for code, template in self._paced(candidate.templates.items()):
            if self.current.templates.get(code, template) is not template:
                found += _regressions(template, self.current)
            elif code not in self.current.templates:
                found += slips(template)
        found = found or naming_tenants(self._harmed_variants(candidate))
        return list(dict.fromkeys(map(str, found)))

    def _harmed_variants(self, candidate: Catalogue) -> Iterator[tuple[Pair, Iterable[TemplateProblem]]]:
        current, was_broken = self.current, self.current.variants.broken.copy()
        known = {(tenant, problem) for (_, tenant), problems in was_broken.items() for problem in problems}
        # Those that are known to be broken are built again too, so that `rejected` goes on naming them.
        pairs = [*pairs_to_try(candidate.layers, current.layers), *was_broken, *candidate.variants.broken]
        for code, tenant in self._paced(dict.fromkeys(pairs)):
            if after := candidate.build(code, tenant):
                if after.tenant:
                    yield (code, tenant), _regressions(after, current)
            elif code not in current.broken and (code not in current.templates or current.build(code, tenant)):
                problems = candidate.variants.broken.get((code, tenant), ())
                yield (code, tenant), [problem for problem in problems if (tenant, problem) not in known]

    def _paced(self, items: Iterable[T]) -> Iterator[T]:
        """Rest now and then: a thread that never does makes the event loop wait for its turn after every read."""
        rested = time.monotonic()
        for item in items:
            yield item
            if time.monotonic() - rested > _WORK:
                if self._stopping.wait(_REST):
                    raise asyncio.CancelledError
                rested = time.monotonic()


def _mentions(spec: str, topic: str) -> bool:
    return f'"{topic}"' in spec or f"'{topic}'" in spec


def _regressions(after: Template, current: Catalogue) -> list[TemplateProblem]:
    """An edit that compiles is still broken if the examples, which rendered before it, no longer do."""
    if found := slips(after):  # those that are in service already hold up no edit
        serving = current.build(after.code, after.tenant)
        known = {(each.path, each.message) for each in slips(serving)} if serving else set()
        found = [each for each in found if (each.path, each.message) not in known]
    for locale in after.bodies:
        errors = preview(after, recipient={"locale": locale}).errors
        before = current.build(after.code, after.tenant) if errors else None
        if before and not preview(before, recipient={"locale": locale}).errors:
            found += [error.problem for error in errors if error.problem and not rests_on_a_guess(after, error)]
    return found
