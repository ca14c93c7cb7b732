"""SIGHUP asks for the settings to be read again. A terminal that is closed sends it too, and means stop."""

import os
import signal

_began_on_a_terminal = os.isatty(2)


def hold_hangups() -> None:
    """Until there is a handler: one that comes during start-up must neither end the process nor be lost."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})


def release_hangups() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})


def terminal_has_closed() -> bool:
    return _began_on_a_terminal and not os.isatty(2)
