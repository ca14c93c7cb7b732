"""A Redis that belongs to one gateway: on a socket that only this user can reach, and synced on every write."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from gateway.common.user_error import UserError
from gateway.runtime.aof_rewrites import Rewrites, remove_unfinished_rewrites
from gateway.runtime.disk import is_short_of_disk
from gateway.runtime.lifeline import Lifeline
from gateway.runtime.redis_binary import find_redis
from gateway.runtime.torn_write import cut_torn_write

LONGEST_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS, 108 on Linux
LOCK_WAIT = 2  # a gateway that was killed a moment ago may still be letting go
LOAD_WAIT = 5
# The shell leaves a watcher behind and becomes Redis. When the lifeline on standard input closes, the watcher kills
# their process group, which loses nothing: every write that Redis acknowledged is already on disk.
_WATCHED = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'


class PrivateRedis:
    name = "Redis"

    def __init__(self, folder: Path, socket_path: Path, memory: int, lock: int, lifeline: Lifeline) -> None:
        self.url = f"unix://{quote(str(socket_path))}"
        self.folder = folder
        self._socket_path = socket_path
        self.log_path = folder / "redis.log"
        self._lock = lock
        self._lifeline = lifeline
        self._process: subprocess.Popen[bytes] | None = None
        self._rewrites = Rewrites(folder, self._ask)
        options = {
            "port": 0,
            "unixsocket": socket_path,
            "unixsocketperm": 600,
            "dir": folder,
            "appendonly": "yes",
            "appendfsync": "always",
            "aof-load-truncated": "no",  # its repair can keep half a write; see cut_torn_write
            "save": "",
            "maxmemory": memory,
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
        }
        self._command = [find_redis(), *(word for key, value in options.items() for word in (f"--{key}", str(value)))]

    def start(self) -> None:
        remove_unfinished_rewrites(self.folder)
        cut_torn_write(self.folder)
        with self.log_path.open("wb") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHED, "gateway-redis-watcher", *self._command],
                stdin=self._lifeline.fileno(),
                stdout=output,
                stderr=output,
                pass_fds=[self._lock],  # the folder stays locked for as long as any Redis may write to it
                start_new_session=True,  # Ctrl-C must not stop Redis before the workers have finished
                env=os.environ | {"LC_ALL": "C"},  # Redis refuses to start under a locale that is not installed
                umask=0o077,
                restore_signals=False,  # or a limit on file size kills it with SIGXFSZ before it can log why
            )

    def wait_until_ready(self) -> None:
        """A large file takes a while to load. We go on without it, and readiness says why it fails."""
        deadline = time.monotonic() + LOAD_WAIT
        while not self._ask("PING").startswith(b"+PONG") and time.monotonic() < deadline:
            if ending := self.ending():
                raise UserError(f"The private Redis {ending}")
            time.sleep(0.01)

    def tend(self) -> None:
        if self._process and self._process.poll() is None:
            self._rewrites.start_if_due()

    def ending(self) -> str | None:
        if self._process is None or self._process.poll() is None:
            return None
        lines = self.log_path.read_text(errors="replace").splitlines()
        last_words = " | ".join([line for line in lines if "WARNING" not in line][-3:])  # those are tuning advice
        cause = ", and its disk is full" if is_short_of_disk(self.log_path) else ""
        return f"ended with status {self._process.returncode}{cause}. The end of {self.log_path}: {last_words}"

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _ask(self, command: str) -> bytes:
        """The start of the reply; empty if there is none."""
        with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
            connection.settimeout(1)
            connection.connect(str(self._socket_path))
            connection.sendall(f"{command}\r\n".encode())
            return connection.recv(64)
        return b""


@contextlib.contextmanager
def private_redis(data_dir: Path, memory: int, lifeline: Lifeline) -> Iterator[PrivateRedis]:
    """Take the folder for this gateway alone, and give a Redis that is not yet started."""
    folder = data_dir.absolute() / "redis"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise UserError(f"data_dir: cannot use {folder}: {error.strerror}") from None
    with _locked(folder) as lock, _socket_path(folder) as socket_path:
        redis = PrivateRedis(folder, socket_path, memory, lock, lifeline)
        try:
            yield redis
        finally:
            redis.kill()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int]:
    deadline = time.monotonic() + LOCK_WAIT
    with (folder / "lock").open("a+") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    lock.seek(0)
                    raise UserError(
                        f"Another gateway (process {lock.read().strip()}) is using {folder.parent}. "
                        "Stop it, or give this one another data_dir."
                    ) from None
                time.sleep(0.05)
        lock.truncate(0)
        with contextlib.suppress(OSError):  # a full disk, which Redis's start will report
            os.write(lock.fileno(), b"%d\n" % os.getpid())
        yield lock.fileno()


@contextlib.contextmanager
def _socket_path(folder: Path) -> Iterator[Path]:
    if len(os.fsencode(folder / "redis.sock")) <= LONGEST_SOCKET_PATH:
        yield folder / "redis.sock"
    else:
        with tempfile.TemporaryDirectory(prefix="gateway-", dir="/tmp") as short:  # TMPDIR may be too long as well
            yield Path(short) / "redis.sock"
