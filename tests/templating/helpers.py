from gateway.kinds.email.mail import render_mail
from gateway.kinds.webhook.bodies import render_json
from gateway.rendering.body import Scope
from gateway.templating import Template
from gateway.templating.catalogue import load_one

MAIL = {"notification.toml": 'channels = ["email"]', "email.subject.txt": "Hello"}


def folder(own, shared=None, code="note"):
    return {f"{code}/{name}": text for name, text in own.items()} | (shared or {})


def template(own, shared=None):
    """Through a bundle, as a worker gets it."""
    return Template.from_bundle(load_one(folder(own, shared), "note").bundle)


def scope(parameters=None, **recipient):
    return Scope(parameters or {}, recipient, None, 1_893_456_000)


def text(source, parameters=None, **recipient):
    return render_mail(template(MAIL | {"email.txt": source}), scope(parameters, **recipient)).text


def mail(name, source, parameters=None, shared=None):
    return render_mail(template(MAIL | {name: source}, shared), scope(parameters))


def hook(source, parameters=None):
    note = template({"notification.toml": 'channels = ["webhook"]', "webhook.json": source})
    return render_json(note, scope(parameters))


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def overrides(files, tenant="acme"):
    return {f"_tenants/{tenant}/{path}": text for path, text in files.items()}
