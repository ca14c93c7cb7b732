"""How a route reaches the services."""

from fastapi import Request

from gateway.web.services import Services


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found
