"""Where a test's server runs: on loopback, or in a network namespace that can be cut off from others."""

import contextlib
import ctypes
import itertools
import os
import secrets
import shutil
import subprocess
import sys
from typing import NamedTuple

_CLONE_NEWNET = 0x40000000


class Host(NamedTuple):
    address: str
    namespace: str | None = None

    def command(self, *words):
        return ["ip", "netns", "exec", self.namespace, *words] if self.namespace else list(words)


LOOPBACK = Host("127.0.0.1")


def _ip(words):
    result = subprocess.run(["ip", *words.split()], capture_output=True, text=True)
    if result.returncode:
        raise OSError(f"ip {words}: {result.stderr.strip()}")


def why_no_namespaces():
    """None if they can be made here."""
    if sys.platform != "linux" or os.geteuid() or not shutil.which("ip"):
        return "network namespaces need Linux, root and iproute2"
    try:
        with contextlib.closing(Network()) as network:
            network.partition([network.add_host()], [network.add_host()])
    except OSError as error:
        return f"network namespaces do not work here ({error})"
    return None


class Network:
    """Hosts around a router, each a namespace. None has a link to the machine's own network, which stays as it is."""

    ADDRESSES = "10.77.0.0/16"

    def __init__(self):
        self._name, self._namespaces = f"gateway-test-{secrets.token_hex(4)}", []
        self._router = None

    def add_host(self):
        if not self._router:
            self._router = self._add_namespace()
            forward = ("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
            if subprocess.run(Host("", self._router).command(*forward), capture_output=True).returncode:
                raise OSError("a namespace cannot be made to forward packets")
        number, name, router = len(self._namespaces), self._add_namespace(), self._router
        link, subnet = f"host{number}", f"10.77.{number}"
        _ip(f"-n {router} link add name {link} type veth peer name uplink netns {name}")
        for namespace, end, address in ((router, link, f"{subnet}.1"), (name, "uplink", f"{subnet}.2")):
            _ip(f"-n {namespace} address add {address}/24 dev {end}")
            _ip(f"-n {namespace} link set {end} up")
        _ip(f"-n {name} route add {self.ADDRESSES} via {subnet}.1")
        return Host(f"{subnet}.2", name)

    def partition(self, these, those):
        """The router drops packets between them without a word, until `heal` is called with the result."""
        pairs = [*itertools.product(these, those), *itertools.product(those, these)]
        rules = [f"from {source.address} to {target.address} blackhole" for source, target in pairs]
        for rule in rules:
            _ip(f"-n {self._router} rule add {rule}")
        return rules

    def heal(self, rules):
        for rule in rules:
            _ip(f"-n {self._router} rule del {rule}")

    def close(self):
        while self._namespaces:
            _ip(f"netns delete {self._namespaces.pop()}")

    def _add_namespace(self):
        name = f"{self._name}-{len(self._namespaces)}"
        _ip(f"netns add {name}")
        self._namespaces.append(name)
        _ip(f"-n {name} link set lo up")
        return name


def move_to(host):
    """This thread, for good, with the threads and processes that it goes on to start."""
    with open(f"/run/netns/{host.namespace}") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {host.namespace}")
