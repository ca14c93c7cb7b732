"""TXT records, each asked for once and in bounded time."""

import asyncio
from time import monotonic

import dns.asyncresolver
import dns.exception
import dns.resolver

from gateway.health.checks import Verdict

Finding = tuple[Verdict, str]
SECONDS_FOR_EACH, SECONDS_FOR_ALL = 3.0, 10.0
_AT_ONCE = 32
_RESERVED = (
    "example.com",
    "example.net",
    "example.org",
    "example",
    "test",
    "invalid",
    "localhost",
    "local",
    "internal",
)


class NoAnswer(Exception):
    """DNS did not say whether there is a record."""


class Records:
    def __init__(self, server: tuple[str, int] | None) -> None:
        """Without a server, it asks the machine's."""
        self._server, self._deadline = server, monotonic() + SECONDS_FOR_ALL
        self._asked: dict[str, asyncio.Task[list[str]]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def at(self, name: str) -> list[str]:
        if name not in self._asked:
            self._asked[name] = asyncio.create_task(self._ask(name))
        return await self._asked[name]

    async def _ask(self, name: str) -> list[str]:
        try:
            resolver = dns.asyncresolver.Resolver(configure=not self._server)
            if self._server:
                resolver.nameservers, resolver.port = [self._server[0]], self._server[1]
            resolver.timeout = SECONDS_FOR_EACH / 2  # a lost packet, or a dead first server, gets a second try
            resolver.use_edns(payload=1232)
            async with self._slots:
                seconds = min(SECONDS_FOR_EACH, self._deadline - monotonic())
                answer = await resolver.resolve(f"{name}.", "TXT", lifetime=seconds)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            return []
        except dns.exception.Timeout:
            raise NoAnswer(f"the DNS look-up of {name} timed out") from None
        except dns.resolver.NoResolverConfiguration:
            raise NoAnswer("this machine names no DNS server; give one with --resolver") from None
        except dns.exception.DNSException:
            raise NoAnswer(f"the DNS look-up of {name} failed or was refused") from None
        return sorted(b"".join(record.strings).decode(errors="replace") for record in answer)


def is_reserved(domain: str) -> bool:
    return any(f".{domain}".endswith(f".{each}") for each in _RESERVED)


def read_tags(record: str) -> dict[str, str]:
    """The `name=value;` list of DKIM and DMARC. Raises ValueError with the fault."""
    tags: dict[str, str] = {}
    for part in filter(str.strip, record.split(";")):
        name, equals, value = (each.strip() for each in part.partition("="))
        if not (equals and name.isidentifier()):
            raise ValueError(f'"{part.strip()[:40]}" is not name=value')
        if name in tags:
            raise ValueError(f"it has {name}= twice")
        tags[name] = value
    return tags
