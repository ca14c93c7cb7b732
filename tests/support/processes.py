import contextlib
import os
import signal
import subprocess
import sys

from tests.support.hosts import LOOPBACK
from tests.support.waiting import eventually

GATEWAY = (sys.executable, "-m", "gateway")


def environment(extra=None):
    """This process's variables, less any gateway settings of the developer's own."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("GATEWAY_")} | (
        extra or {}
    )


class Process:
    """A command in a process group of its own, whose output goes to NAME.log. It can be started again."""

    def __init__(self, name, command, folder, env=None, host=LOOPBACK):
        self.name, self.command, self.folder, self.env = name, [str(word) for word in command], folder, env
        self.host, self.popen = host, None

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        return (self.folder / f"{self.name}.log").read_text(errors="replace")

    def start(self):
        assert not self.running, f"{self.name} is already running"
        with (self.folder / f"{self.name}.log").open("ab") as log:
            self.popen = subprocess.Popen(
                self.host.command(*self.command),
                cwd=self.folder,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def stop(self, timeout=35):
        """SIGTERM, as an orchestrator would send. Returns the exit status."""
        self.popen.terminate()
        return self.popen.wait(timeout)

    def kill(self):
        """End it and its children at once, as a crash would."""
        if self.running:
            self.signal_group(signal.SIGKILL)
            self.popen.wait()

    def restart(self):
        self.kill()
        return self.start()

    def reload(self):
        """SIGHUP, and wait until it has acted on it."""

        def reloads():
            return self.log.count("Settings reloaded") + self.log.count("stay in service")

        before = reloads()
        self.popen.send_signal(signal.SIGHUP)
        eventually(lambda: reloads() > before, what=f"{self.name} to read its settings")

    def freeze(self):
        self.signal_group(signal.SIGSTOP)

    def thaw(self):
        self.signal_group(signal.SIGCONT)

    def signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)
