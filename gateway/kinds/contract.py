"""What a kind of channel says about itself: its addresses, its files, how it renders, and what an adapter is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from channels.contract import Attachment, Channel, Mailbox, Message
from gateway.model.digests import address_digest
from gateway.model.parcels import Envelope, Target
from gateway.model.requests import AttachmentIn, Recipient
from gateway.model.tenants import Profile
from gateway.rendering.body import Body, Scope
from gateway.rendering.errors import RenderError, TemplateProblem
from gateway.rendering.files import Files
from gateway.rendering.images import Images
from gateway.rendering.sandbox import Mode

if TYPE_CHECKING:  # authors render templates without settings, which are slow to import
    from gateway.settings import Provider, Settings

Choice = Mapping[str, Body]  # the files that serve one locale, by the name of their part


@dataclass(slots=True, frozen=True)
class Part:
    """A piece of a message that an author writes, in any one of `files`."""

    name: str
    label: str
    files: tuple[str, ...]
    mode: Mode = "plain"
    group: str = ""  # the parts of a group are always taken from the same locale's folder
    is_translated: bool = True  # so that a translation without it is half done


class Source(Protocol):
    """A template, as far as a kind needs it."""

    code: str
    files: Files
    images: Images
    secret_names: frozenset[str]
    sender: Mailbox | None
    public: Callable[[dict[str, Any]], dict[str, Any]]  # parameters, less the secret ones

    def choice(self, locale: str | None) -> Choice: ...

    def mail_settings(self, scope: Scope) -> tuple[str, Sequence[tuple[str, str]]]: ...


@dataclass(slots=True)
class RenderedEmail:
    subject: str
    text: str
    html: str | None
    thread: str = ""
    headers: Sequence[tuple[str, str]] = ()
    images: Sequence[Attachment] = ()  # those of the template that the HTML shows


Rendered = RenderedEmail | str


@dataclass(slots=True, frozen=True)
class View:
    """One way in which a kind's message comes out, for previews and the console."""

    name: str
    title: str
    shape: Literal["mail", "bubble", "json"]
    render: Callable[[Source, Scope], Rendered]
    only_with: str = ""  # a part without which a template has no such view
    measure: Callable[[str], str] | None = None  # what a text costs to send, in words


class Address(Struct, gc=False):
    """Where one delivery goes."""

    text: str
    digest: str  # what it is suppressed and sought under
    place: str = ""  # where a provider has many destinations: which. One that an operator named begins with @.
    secrets: Sequence[str] = ()
    form: Literal["address", "endpoint"] = "address"


class Proof(Struct, gc=False):
    """What intake knows of a delivery, beside what is rendered."""

    address: Address
    settings: "Settings"
    provider: "Provider"
    tenant: str
    pointer: str  # to the recipient, in the request
    endpoint: str | None  # the one that the template names, if the request left the recipient to it
    attachments: Sequence[AttachmentIn] = ()


class Outgoing(Struct, gc=False):
    """What a worker knows of a delivery, beside what is rendered."""

    id: str
    target: Target
    secrets: Sequence[str]
    due: float  # seconds since the epoch
    envelope: Envelope
    attachments: Sequence[Attachment]
    profile: Profile
    traceparent: str | None


class Kind(ABC):
    name: Channel
    title: str
    address_field: str  # of a recipient
    parts: tuple[Part, ...]
    views: tuple[View, ...]
    # What a template cannot do without: for each entry, at least one of the parts that it names.
    needs: tuple[tuple[str, ...], ...] = ()
    has_envelope = False  # carries copies and attachments
    is_personal = True  # an address is one person's, and finds their deliveries on other channels too

    @abstractmethod
    def addresses(self, given: Recipient, fields: dict[str, Any], pointer: str) -> Sequence[Address]:
        """Read `address_field`, which is not empty, and add what templates may see of it to `fields`."""

    @abstractmethod
    def sought(self, text: str) -> Iterable[str]:
        """The digests of the addresses that a search for this may mean. May raise ValueError if there are none."""

    def own_digest(self, address: str) -> str:
        """What an opt-out from this very address is filed under."""
        return address_digest(address)

    def country(self, address: str) -> str:
        """Its ISO 3166 code, where an address tells it."""
        return ""

    def source(self, file: str, text: str, files: Files) -> str:
        """What is compiled for one of its files."""
        return text

    def slips(self, part: Part, path: str, text: str) -> Iterable[tuple[int, str]]:
        """The lines of a file that this part reaches where text would be lost, each with what to do."""
        return ()

    def shared_files(self, file: str) -> Iterable[str]:
        """Those that one of its files may need without naming them."""
        return ()

    def starter(self, title: str, facts: Sequence[str], format: str) -> dict[str, str]:
        """The files of a new template, by name. `facts` are lines that show its parameters."""
        needed = (next(part for part in self.parts if part.name == any_of[0]) for any_of in self.needs)
        return {part.files[0]: " ".join([f"{title}.", *facts]) + "\n" for part in needed}

    def texts(self, choice: Choice, views: Mapping[str, Rendered]) -> Iterator[tuple[str, Body, str]]:
        """Each text in a preview that a person reads: a name for it, the file that it comes from, and the text."""
        for part in self.parts:
            if part.is_translated and part.name in choice and isinstance(text := views.get(part.name), str):
                yield part.name, choice[part.name], text

    def review(self, choice: Choice, views: Mapping[str, Rendered], has_category: bool) -> Iterable[TemplateProblem]:
        """What an author should change, beyond what keeps it from rendering."""
        return ()

    def view_of(self, target: Target, settings: "Settings") -> View:
        """The view that this recipient gets."""
        return self.views[0]

    def prove(self, template: Source, scope: Scope, proof: Proof) -> None:
        """Raise RenderError or Refused now, if `message` would fail later."""
        self.views[0].render(template, scope)

    @abstractmethod
    def message(self, template: Source, scope: Scope, outgoing: Outgoing, settings: "Settings") -> Message:
        """What its adapters send."""


def short_text(
    template: Source, scope: Scope, part: Part, most: int | None = None, length: Callable[[str], int] = len
) -> str:
    """A part that is a whole message by itself."""
    if not (body := template.choice(scope.recipient.get("locale")).get(part.name)):
        raise lacks(template, part.files[0])
    text = body.render(scope.variables()).strip()
    if not text:
        raise RenderError.at(body.path, 1, "the message comes out empty")
    if most and (size := length(text)) > most:
        has = "has" if size == len(text) else "counts as"
        raise RenderError.at(body.path, 1, f"the message {has} {size:,} characters; the most is {most:,}")
    return text


def lacks(template: Source, what: str) -> RenderError:
    return RenderError(f"the template {template.code} has no {what}", "/code")
