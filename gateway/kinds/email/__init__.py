"""Email."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from channels.addresses import parse_mailbox
from channels.contract import Email, Mailbox
from gateway.kinds.contract import Address, Choice, Kind, Outgoing, Part, Proof, Rendered, RenderedEmail, Source, View
from gateway.kinds.email.authoring import new_mail, review_mail
from gateway.kinds.email.inline import files_to_send, require_images
from gateway.kinds.email.mail import BASE_LAYOUT, MARKDOWN, MARKUP, SUBJECT, TEXT, draft_mail, in_layout, render_mail
from gateway.kinds.email.slips import markup_slips
from gateway.model.digests import address_digest, digest
from gateway.model.problems import checked
from gateway.model.requests import Recipient
from gateway.rendering.body import Body, Scope
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import Files

if TYPE_CHECKING:
    from gateway.settings import Settings

_tenants_mailbox = lru_cache(65536)(parse_mailbox)


class EmailKind(Kind):
    name, title, address_field = "email", "Email", "email"
    parts = (SUBJECT, MARKUP, TEXT)
    views = (View("email", "Email", "mail", render_mail),)
    needs = ((SUBJECT.name,), (MARKUP.name, TEXT.name))
    has_envelope = True

    def addresses(self, given: Recipient, fields: dict[str, Any], pointer: str) -> Sequence[Address]:
        mailbox = checked(parse_mailbox, given.email or "", pointer + "/email")
        fields["email"] = mailbox.address
        if mailbox.name:
            fields.setdefault("name", mailbox.name)
        return [Address(mailbox.address, address_digest(mailbox.address))]

    def sought(self, text: str) -> Iterable[str]:
        return [address_digest(parse_mailbox(text).address)]

    def source(self, file: str, text: str, files: Files) -> str:
        return in_layout(text, files) if file == MARKDOWN else text

    def slips(self, part: Part, path: str, text: str) -> Iterable[tuple[int, str]]:
        return markup_slips(path, text) if part is MARKUP else ()

    def shared_files(self, file: str) -> Iterable[str]:
        return [BASE_LAYOUT] if file == MARKDOWN else []

    def starter(self, title: str, facts: Sequence[str], format: str) -> dict[str, str]:
        return new_mail(title, facts, format)

    def texts(self, choice: Choice, views: Mapping[str, Rendered]) -> Iterator[tuple[str, Body, str]]:
        if isinstance(mail := views.get(self.name), RenderedEmail):
            yield "text", choice.get(TEXT.name) or choice[MARKUP.name], mail.text
            if mail.html:
                yield "html", choice[MARKUP.name], html.unescape(mail.html)

    def review(self, choice: Choice, views: Mapping[str, Rendered], has_category: bool) -> Iterable[TemplateProblem]:
        mail = views.get(self.name)
        return review_mail(choice, mail if isinstance(mail, RenderedEmail) else None, has_category)

    def prove(self, template: Source, scope: Scope, proof: Proof) -> None:
        # A request with no content_id is not refused for a missing image: its mail may do without.
        if proof.attachments and any(file.content_id for file in proof.attachments):
            require_images(
                render_mail(template, scope), template.images.named, proof.attachments, bool(template.secret_names)
            )
        else:
            draft_mail(template, scope)
            template.mail_settings(scope)

    def message(self, template: Source, scope: Scope, outgoing: Outgoing, settings: "Settings") -> Email:
        mail, target, envelope, profile = (
            render_mail(template, scope),
            outgoing.target,
            outgoing.envelope,
            outgoing.profile,
        )
        return Email(
            outgoing.id,
            f"{outgoing.id.partition('-')[0]}-{envelope.mail_number}" if target.kind == "copy" else outgoing.id,
            target.address,
            Mailbox(target.person["email"], target.person.get("name", "")),
            mail.subject,
            mail.text,
            mail.html,
            outgoing.due,
            _tenants_mailbox(profile.email_sender) if profile.email_sender else template.sender,
            envelope.cc,
            envelope.reply_to or (_tenants_mailbox(profile.reply_to) if profile.reply_to else None),
            files_to_send(mail, outgoing.attachments),
            scope.unsubscribe_url,
            mail.headers,
            thread=mail.thread and digest(f"{scope.tenant['id']} thread {mail.thread}"),
        )


KIND = EmailKind()
