"""SendGrid, Mailgun, Postmark and Resend as they behave: where a mail's tag is, their events, and how they sign."""

import base64
import hmac
import json
import time
import uuid
from datetime import UTC, datetime

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook

from tests.channels.samples import PASSWORD, SECRET, SENDER, parsed

TAG = "gateway-delivery"
NO_MAILBOX = "550 5.1.1 The account that you tried to reach does not exist"
BLOCK = "550 5.7.1 Mail from 10.5.1.1 is refused, as it links to https://example.com/reset?token=CANARY"


def _relay(server):
    return {"host": "127.0.0.1", "port": server.port, "security": "none", "sender": SENDER}


class SendGrid:
    name, uses_smtp, taken, forged, hours_of_retries = "sendgrid", True, 204, 403, 24

    def __init__(self):
        self.key = ec.generate_private_key(ec.SECP256R1())
        der = (serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.verifying = {"verification_key": base64.b64encode(self.key.public_key().public_bytes(*der)).decode()}

    def sending(self, server):
        return _relay(server) | {"api_key": PASSWORD}

    def tag_in(self, got):
        return json.loads(parsed(got.raw)["X-SMTPAPI"])["unique_args"][TAG]

    def event(self, what, tag, to):
        bounce = {"event": "bounce", "type": "bounce"}
        fields = {
            "delivered": {"event": "delivered", "response": "250 OK"},
            "dead": bounce | {"reason": NO_MAILBOX, "status": "5.1.1", "bounce_classification": "Invalid Address"},
            "blocked": bounce | {"type": "blocked", "reason": BLOCK, "bounce_classification": "Reputation"},
            "misnamed block": bounce | {"reason": BLOCK, "bounce_classification": "Invalid Address"},
            "deferred": {"event": "deferred", "response": "451 4.7.1 Try later", "attempt": "2"},
            "on their list": {"event": "dropped", "reason": "Bounced Address", "status": "5.0.0"},
            "complaint": {"event": "spamreport"},
            "opened": {"event": "open"},
        }[what]
        usual = {"email": to, "timestamp": int(time.time()), "sg_event_id": uuid.uuid4().hex}
        return usual | fields | ({TAG: tag} if tag else {})

    def post(self, *events, age=0):
        return self.sign(json.dumps(events).encode() + b"\r\n", age)

    def sign(self, body, age=0):
        timestamp, prefix = str(int(time.time() - age)), "x-twilio-email-event-webhook"
        signature = base64.b64encode(self.key.sign(timestamp.encode() + body, ec.ECDSA(hashes.SHA256()))).decode()
        return {f"{prefix}-signature": signature, f"{prefix}-timestamp": timestamp}, body


class Mailgun:
    name, uses_smtp, taken, forged, hours_of_retries = "mailgun", True, 200, 403, 8.1

    def __init__(self):
        self.verifying = {"signing_key": uuid.uuid4().hex}

    def sending(self, server):
        return _relay(server) | {"username": "postmaster@example.com", "password": PASSWORD}

    def tag_in(self, got):
        return json.loads(parsed(got.raw)["X-Mailgun-Variables"])[TAG]

    def event(self, what, tag, to):
        def failed(reason, code, message, severity="permanent", description=""):
            status = {"code": code, "message": message, "description": description}
            return {"event": "failed", "severity": severity, "reason": reason, "delivery-status": status}

        fields = {
            "delivered": {"event": "delivered", "delivery-status": {"code": 250, "message": "OK"}},
            "dead": failed("bounce", 550, NO_MAILBOX[4:]),
            "blocked": failed("espblock", 550, BLOCK[4:]),
            "misnamed block": failed("bounce", 550, BLOCK),
            "deferred": failed("generic", 451, "4.7.1 Try later", "temporary"),
            "on their list": failed("suppress-bounce", 605, "", description="Not delivering to a bounced address"),
            "complaint": {"event": "complained", "delivery-status": None},
            "opened": {"event": "opened"},
        }[what]
        return {"recipient": to, "timestamp": time.time(), "user-variables": {TAG: tag} if tag else []} | fields

    def post(self, event, age=0):
        timestamp, token = str(int(time.time() - age)), uuid.uuid4().hex
        digest = hmac.new(self.verifying["signing_key"].encode(), (timestamp + token).encode(), "sha256").hexdigest()
        signature = {"timestamp": timestamp, "token": token, "signature": digest}
        return {}, json.dumps({"signature": signature, "event-data": event}).encode()


class Postmark:
    name, uses_smtp, taken, forged, hours_of_retries = "postmark", False, 200, 401, 11

    def __init__(self):
        self.verifying = {"webhook_password": f"{uuid.uuid4().hex}:ü"}

    def sending(self, server):
        return {"base_url": server.url, "sender": SENDER, "server_token": PASSWORD}

    def tag_in(self, got):
        return json.loads(got.body)["Metadata"][TAG]

    def event(self, what, tag, to):
        def bounce(kind, details):
            return {"RecordType": "Bounce", "Type": kind, "Email": to, "Details": details}

        fields = {
            "delivered": {"RecordType": "Delivery", "Recipient": to, "Details": "250 OK"},
            "dead": bounce("HardBounce", f"smtp;{NO_MAILBOX}"),
            "blocked": bounce("SpamNotification", f"smtp;{BLOCK}"),
            "misnamed block": bounce("HardBounce", f"smtp;{BLOCK}"),
            "deferred": bounce("Transient", "smtp;451 4.7.1 Try later"),
            "on their list": bounce("ManuallyDeactivated", None) | {"Description": "It was deactivated."},
            "complaint": {"RecordType": "SpamComplaint", "Type": "SpamComplaint", "Email": to},
            "opened": {"RecordType": "Open", "Recipient": to},
        }[what]
        return {"MessageID": str(uuid.uuid4()), "Metadata": {TAG: tag} if tag else {}} | fields

    def post(self, event, age=0):
        login = base64.b64encode(f"postmark:{self.verifying['webhook_password']}".encode()).decode()
        return {"authorization": f"Basic {login}"}, json.dumps(event).encode()


class Resend:
    name, uses_smtp, taken, forged, hours_of_retries = "resend", False, 204, 403, 0.05  # it signs each attempt

    def __init__(self):
        self.verifying = {"signing_secret": "whsec_" + base64.b64encode(uuid.uuid4().bytes).decode()}

    def sending(self, server):
        return {"base_url": server.url, "sender": SENDER, "api_key": PASSWORD}

    def tag_in(self, got):
        return next(tag["value"] for tag in json.loads(got.body)["tags"] if tag["name"] == TAG)

    def event(self, what, tag, to):
        def bounce(kind, reply):
            return {"bounce": {"type": kind, "subType": "General", "message": "It bounced.", "diagnosticCode": reply}}

        kind, fields = {
            "delivered": ("delivered", {}),
            "dead": ("bounced", bounce("Permanent", [f"smtp; {NO_MAILBOX}"])),
            "blocked": ("bounced", bounce("Transient", [f"smtp; {BLOCK}"])),
            "misnamed block": ("bounced", bounce("Permanent", f"smtp; {BLOCK}")),
            "deferred": ("delivery_delayed", {}),
            "on their list": ("suppressed", {"suppressed": {"type": "OnAccountSuppressionList", "message": "Listed"}}),
            "complaint": ("complained", {}),
            "opened": ("opened", {}),
        }[what]
        data = {"email_id": str(uuid.uuid4()), "to": [f"Zoë <{to}>"]} | ({"tags": {TAG: tag}} if tag else {})
        return {"type": f"email.{kind}", "created_at": datetime.now(UTC).isoformat(), "data": data | fields}

    def post(self, event, age=0):
        id, at, body = f"msg_{uuid.uuid4().hex}", int(time.time() - age), json.dumps(event)
        when, secrets = datetime.fromtimestamp(at, UTC), (SECRET, self.verifying["signing_secret"])  # being rotated
        signatures = " ".join(Webhook(secret).sign(id, when, body) for secret in secrets)
        return {"svix-id": id, "svix-timestamp": str(at), "svix-signature": signatures}, body.encode()


VENDORS = {kind.name: kind() for kind in (SendGrid, Mailgun, Postmark, Resend)}
