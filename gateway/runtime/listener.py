"""The listening socket, opened before anything else so that a taken port is a plain error."""

import socket

from gateway.common.user_error import UserError
from gateway.settings import Listen

BACKLOG = 2048


def open_listener(listen: Listen) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        listener = socket.create_server(listen, family=family, backlog=BACKLOG, dualstack_ipv6=listen.host == "::")
    except (OSError, ValueError) as error:
        cause = str(error).partition(" (while attempting")[0]
        raise UserError(f"cannot listen on {listen}: {cause}. Choose another address with --listen.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
