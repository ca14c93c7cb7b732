"""What an API process does about bounce mail, beside answering POST /bounces."""

import asyncio
import socket
from typing import TYPE_CHECKING, NamedTuple

from gateway.common.tasks import in_background
from gateway.runtime.listener import open_listener
from gateway.settings import Listen, LiveSettings
from gateway.settings.bounces import Bounces

if TYPE_CHECKING:
    from gateway.web.services import Services


class BouncePort(NamedTuple):
    """As it was at start-up, whatever the settings say later."""

    address: Listen | None = None
    listener: socket.socket | None = None

    def close(self) -> None:
        if self.listener:
            self.listener.close()


def open_bounce_port(listen: Listen | None, is_shared: bool) -> BouncePort:
    """Several `gateway api` on one machine have the same settings, and so must share the port."""
    return BouncePort(listen, listen and open_listener(listen, "Change bounces.listen.", is_shared))


async def take_bounces(live: LiveSettings, gateway: "Services", port: BouncePort) -> None:
    is_wanted = asyncio.Event()
    live.follow(lambda settings: is_wanted.set() if port.listener or settings.bounces != Bounces() else None)
    await is_wanted.wait()

    from gateway.bounces.polling import Poller
    from gateway.health.bounce_checks import running_checks

    poller = Poller(live, gateway.bounces)
    gateway.inspector.more_checks = lambda: running_checks(live.current, port.address, poller.trouble)
    chores = [poller.run()]
    if port.listener:
        from gateway.bounces.listener import listen

        chores.append(listen(live, gateway.bounces, port.listener))
    async with in_background(*chores) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
