"""The listening socket, opened before anything else so that a taken port is a plain error."""

import socket

from gateway.common.user_error import UserError
from gateway.settings import Listen

BACKLOG = 2048


def open_listener(
    listen: Listen, remedy: str = "Choose another address with --listen.", is_shared: bool = False
) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        listener = socket.create_server(
            listen, family=family, backlog=BACKLOG, reuse_port=is_shared, dualstack_ipv6=listen.host == "::"
        )
    except (OSError, ValueError) as error:
        cause = str(error).partition(" (while attempting")[0]
        raise UserError(f"cannot listen on {listen}: {cause}. {remedy}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
