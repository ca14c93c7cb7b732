"""What a request adds to its mail: copies, a reply address and attachments."""

import msgspec

from gateway.common import jsoncodec
from gateway.intake import content
from gateway.intake.draft import Draft
from gateway.intake.sizes import count_recipients
from gateway.kinds import KINDS
from gateway.model.digests import address_digest
from gateway.model.limits import MAX_RECIPIENTS
from gateway.model.parcels import Envelope, Target
from gateway.model.problems import Refused
from gateway.rendering.run import CALL, foresee
from gateway.store.records import HEAVY_BYTES

_ADDRESS_COST = 20 * CALL  # to check one that is not ASCII


def weigh_mails(draft: Draft, attached_bytes: int) -> None:
    """Heavy mails are claimed only a few at a time."""
    if attached_bytes + draft.template.images.size > HEAVY_BYTES:
        for delivery in draft.deliveries:
            delivery.is_heavy = KINDS[delivery.channel].has_envelope


def add_envelope(draft: Draft, recipients: int, blobs: dict[str, bytes]) -> Envelope:
    """Also adds a delivery for each address in cc and bcc."""
    request = draft.request
    foresee(count_recipients(request) * _ADDRESS_COST if request.cc or request.bcc else 0)
    cc, bcc = content.read_mailboxes(request.cc, "/cc"), content.read_mailboxes(request.bcc, "/bcc")
    envelope = Envelope(cc, next(iter(content.read_mailboxes(request.reply_to, "/reply_to")), None))
    mails = [number for number, delivery in enumerate(draft.deliveries) if KINDS[delivery.channel].has_envelope]
    if request.attachments:
        if not any(KINDS[channel].has_envelope for channel in draft.template.spec.used_channels):
            raise Refused(422, f"the template {draft.template.code} sends no email", "/attachments")
        envelope.files = content.read_attachments(request.attachments, blobs)
        weigh_mails(draft, sum(file.size for file in envelope.files))
    if not (cc or bcc):
        return envelope
    pointer = "/cc" if cc else "/bcc"
    if recipients > 1 or not mails or draft.deliveries[mails[0]].status == "standby":
        raise Refused(422, "copies need exactly one recipient, who is sent an email", pointer)
    if len(cc) + len(bcc) >= MAX_RECIPIENTS:
        raise Refused(413, f"a notification has at most {MAX_RECIPIENTS:,} recipients", pointer)
    envelope.mail_number, original = mails[0], draft.deliveries[mails[0]]
    person, seen = jsoncodec.decode(original.target)["person"], {original.people[0]}
    for mailbox in (*cc, *bcc):
        if (digest := address_digest(mailbox.address)) not in seen:
            seen.add(digest)
            target = jsoncodec.encode(Target(0, mailbox.address, "copy", person)).decode()
            draft.add(msgspec.structs.replace(original, people=[digest], target=target, siblings=()), 0)
    return envelope
