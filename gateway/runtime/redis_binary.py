"""Find a Redis server to run, or say how to get one."""

import os
import re
import shutil
import subprocess

from gateway.common.user_error import UserError

OLDEST_MAJOR_VERSION = 7
# scripts/setup has the same list, because it runs before this package is installed.
INSTALL_COMMANDS = {
    "apt-get": "apt-get install redis-server",
    "dnf": "dnf install valkey",
    "apk": "apk add redis",
    "pacman": "pacman -S valkey",
    "zypper": "zypper install redis",
}


def find_redis() -> str:
    """The path of a `redis-server` or `valkey-server` that is new enough."""
    found = "neither redis-server nor valkey-server is on PATH"
    for path in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        said = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
        version = re.search(r"v=((\d+)[\d.]*)", said)
        if version and int(version[2]) >= OLDEST_MAJOR_VERSION:
            return path
        found = f"{path} is version {version[1] if version else 'unknown'}"
    raise UserError(
        f"The gateway needs Redis {OLDEST_MAJOR_VERSION} or later, or Valkey, and {found}. "
        f"Set redis_url to a Redis of your own, or install one:\n  {_install_command()}"
    )


def _install_command() -> str:
    for manager, command in INSTALL_COMMANDS.items():
        if shutil.which(manager):
            return command if os.geteuid() == 0 else f"sudo {command}"
    return "brew install redis"
