"""The web console: pages rendered on the server, over the same services as the API."""

from gateway.web.console.routes import ROUTES

__all__ = ["ROUTES"]
