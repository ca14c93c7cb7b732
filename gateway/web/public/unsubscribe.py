"""The page behind an unsubscribe link, and RFC 8058's one click."""

from html import escape
from importlib.resources import files
from string import Template

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from gateway.web.context import services
from gateway.web.wire import body_of

router = APIRouter(include_in_schema=False)
_PAGE = Template((files(__package__) / "unsubscribe.html").read_text("utf-8"))
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_OPT_IN = "choice=subscribe"


@router.api_route("/unsubscribe/{token}", methods=["GET", "HEAD", "POST"])
async def unsubscribe(request: Request, token: str) -> Response:
    """A GET changes nothing, since spam filters follow links."""
    gateway = services(request)
    if not (opt_out := await gateway.links.read(token)):
        return _page("This link does not work", "Check that you copied all of it from the message.", status=404)
    if request.method == "POST":
        # Mail providers post in either form encoding; anything but our own button's body means unsubscribe.
        wants_back = await body_of(request, 16 * 1024) == _OPT_IN.encode()
        await (gateway.suppressions.opt_in if wants_back else gateway.suppressions.opt_out)(opt_out)
    kind = f"“{opt_out.category}” messages"
    standing = await gateway.suppressions.standing(opt_out)
    if standing.is_turned_off:
        # Theirs is still worth recording: it outlasts the other reason.
        button = None if standing.is_unsubscribed or request.method == "POST" else ("unsubscribe", "Unsubscribe")
        return _page("These messages are turned off", f"You get no {kind}. Only their sender can turn them on.", button)
    if standing.is_unsubscribed:
        text = f"You will get no more {kind}. Essential ones, such as password resets, still reach you."
        return _page("You are unsubscribed", text, ("subscribe", "Subscribe again"))
    title = "You are subscribed again" if request.method == "POST" else "Unsubscribe?"
    return _page(title, f"You currently get {kind}.", ("unsubscribe", "Unsubscribe"))


def _page(title: str, text: str, button: tuple[str, str] | None = None, status: int = 200) -> Response:
    form = '<form method="post"><button name="choice" value="{}">{}</button></form>'.format(*button) if button else ""
    return HTMLResponse(_PAGE.substitute(title=escape(title), text=escape(text), form=form), status, _HEADERS)
