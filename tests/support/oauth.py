import base64
import json
import re
import uuid

from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.mail import MailServer
from tests.support.web import Reply, WebServer

CLIENT_SECRET, REFRESH_TOKEN = "CANARY+client/secret", "CANARY//refresh"


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


class TokenServer(WebServer):
    """Gives tokens at /token for the three grants. `valid` are those that a `TokenMailServer` takes."""

    def __init__(self):
        super().__init__()
        self.token_url, self.valid, self.life, self.rotates = f"{self.url}/token", set(), 3600, False
        self.client_secret, self.refresh_token, self.claims = CLIENT_SECRET, REFRESH_TOKEN, None
        self.always("/token", self.grant)

    @property
    def settings(self):
        return {"token_url": self.token_url, "client_id": "app", "client_secret": CLIENT_SECRET, "scope": "mail"}

    def write_service_account(self, path):
        self._key = rsa.generate_private_key(65537, 2048)
        pem = self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        account = {"type": "service_account", "client_email": "mailer@example.net", "private_key_id": "key-1"}
        path.write_text(json.dumps(account | {"private_key": pem, "token_uri": self.token_url}))

    def grant(self, request):
        form, answer = request.form, {"token_type": "Bearer", "expires_in": self.life}
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            signed, _, signature = form["assertion"].rpartition(".")
            self._key.public_key().verify(_decoded(signature), signed.encode(), padding.PKCS1v15(), SHA256())
            self.claims = json.loads(_decoded(signed.split(".")[1]))
        elif form.get("client_secret") != self.client_secret:
            return Reply(401, {"error": "invalid_client", "error_description": f"Wrong: {request.body.decode()}"})
        elif form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return Reply(400, {"error": "invalid_grant", "error_description": f"{form['refresh_token']} ended"})
            if self.rotates:
                self.refresh_token = answer["refresh_token"] = f"CANARY-{uuid.uuid4().hex}"
        self.valid.add(token := f"CANARY-{uuid.uuid4().hex}")
        return Reply(200, answer | {"access_token": token})


class TokenMailServer(MailServer):
    """Takes XOAUTH2 as Gmail does. A session whose token is no longer valid gets `lapse` at the verb `checks_at`."""

    def __init__(self, tokens, **options):
        super().__init__(auth_required=True, auth_require_tls="tls_context" in options, **options)
        self.tokens, self.logins, self.lapses = tokens, [], 0
        self.checks_at, self.lapse = "MAIL", "535 5.7.3 Authentication unsuccessful"

    @property
    def settings(self):
        return super().settings | {"oauth": self.tokens.settings}

    async def auth_XOAUTH2(self, server, arguments):
        said = base64.b64decode(arguments[1]).decode()
        user, token = re.fullmatch("user=(.+)\x01auth=Bearer (.+)\x01\x01", said).groups()
        self.logins.append(user)
        if token in self.tokens.valid:
            return AuthResult(success=True, auth_data=token)
        await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=False, handled=False, message=f"535 5.7.8 Not accepted: {token} {arguments[1]}")

    def _lapsed(self, verb, session):
        if verb == self.checks_at and session.auth_data not in self.tokens.valid:
            self.lapses += 1
            return self.lapse
        return None

    async def handle_MAIL(self, server, session, envelope, address, options):
        if refusal := self._lapsed("MAIL", session):
            return refusal
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, *rest):
        return self._lapsed("RCPT", session) or await super().handle_RCPT(server, session, *rest)

    async def handle_DATA(self, server, session, envelope):
        return self._lapsed("DATA", session) or await super().handle_DATA(server, session, envelope)
