"""Every address of the console, and who may use it."""

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from gateway.web.console import deliveries, editor, inbox, messages, overview, signin, suppressions
from gateway.web.console.guard import route
from gateway.web.console.visit import STATIC

ROUTES: list[BaseRoute] = [
    route("GET", "/sign-in", signin.form, "anyone"),
    route("POST", "/sign-in", signin.sign_in, "anyone"),
    route("POST", "/sign-out", signin.sign_out, "read"),
    route("GET", "", overview.show, "read"),
    route("GET", "/deliveries", deliveries.search, "read"),
    route("GET", "/deliveries/replay", deliveries.count_replay, "admin"),
    route("POST", "/deliveries/replay", deliveries.replay_matching, "admin"),
    route("GET", "/deliveries/{id}", deliveries.show, "read"),
    route("POST", "/deliveries/{id}/replay", deliveries.replay, "admin"),
    route("POST", "/deliveries/{id}/cancel", deliveries.cancel, "admin"),
    route("GET", "/inbox", inbox.show, "read"),
    route("GET", "/frame", messages.frame, "anyone"),
    route("GET", "/suppressions", suppressions.search, "read"),
    route("POST", "/suppressions", suppressions.add, "admin"),
    route("POST", "/suppressions/lift", suppressions.lift, "admin"),
    route("GET", "/templates", editor.catalogue, "read"),
    route("GET", "/new-template", editor.start_new, "read"),
    route("GET", "/templates/{code}", editor.show, "read"),
    route("POST", "/templates/{code}/preview", editor.preview, "read"),
    route("POST", "/templates/{code}/translate", editor.translate, "read"),
    route("POST", "/templates/{code}/download", editor.download, "read"),
    route("POST", "/templates/{code}/save", editor.save, "admin"),
    route("POST", "/templates/{code}/send", editor.send_test, "admin"),
    Mount("/console/static", StaticFiles(directory=STATIC)),
    route("GET", "/{rest:path}", overview.elsewhere, "read"),
]
