"""Run the whole gateway on one machine."""

import gc
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from channels.contract import CHANNELS
from gateway.runtime.bounces import BouncePort, open_bounce_port
from gateway.runtime.child import Child
from gateway.runtime.disk import is_short_of_disk
from gateway.runtime.lifeline import Lifeline
from gateway.runtime.listener import open_listener
from gateway.runtime.private_redis import private_redis
from gateway.runtime.supervisor import Supervisor
from gateway.settings import LiveSettings
from gateway.telemetry import logs

# Children take up to 25 s to finish. Both together stay inside the 30 s that Kubernetes allows by default.
CHILDREN_GRACE = 27
REDIS_GRACE = 2


def serve(live: LiveSettings, apis: int, workers: int, on_started: Callable[[], None] = lambda: None) -> None:
    """Blocks until SIGTERM or SIGINT. The children then stop first, because they need Redis to finish."""
    settings, lifeline, supervisor, redis = live.current, Lifeline(), Supervisor(), None
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(settings.listen))
        for_bounces = stack.enter_context(closing(open_bounce_port(settings.bounces.listen, is_shared=False)))
        if settings.redis_url is None:
            redis = stack.enter_context(private_redis(settings.data_dir, settings.private_redis_memory, lifeline))
            stack.callback(supervisor.stop, [redis], REDIS_GRACE)
            supervisor.start(redis)
            live.adjust(redis_url=SecretStr(redis.url))
        _import_once()
        if redis:
            redis.wait_until_ready()

        redis_log = redis.log_path if redis else None
        api = partial(_api, live, listener, for_bounces, redis_log)
        worker = partial(_worker, live, listener, for_bounces)
        children = [Child(f"API {n + 1}", api, lifeline) for n in range(apis)]
        children += [Child(f"worker {n + 1}", worker, lifeline) for n in range(workers)]
        stack.callback(supervisor.stop, children, CHILDREN_GRACE)
        stack.callback(listener.close)  # so that new callers are refused at once, and do not wait for nobody
        stack.callback(for_bounces.close)
        for child in children:
            supervisor.start(child)
        on_started()
        supervisor.run(partial(_reload, live, children), redis.tend if redis else lambda: None)


def _reload(live: LiveSettings, children: list[Child]) -> None:
    """Each child reads the settings itself. Ours are for those that are started from now on."""
    live.put_in_service(live.read())
    for child in children:
        child.reload()


def _import_once() -> None:
    """Forked children share these modules, and start again in milliseconds."""

    gc.freeze()  # or each child's first collection would copy every shared page


def _api(live: LiveSettings, listener: socket.socket, for_bounces: BouncePort, redis_log: Path | None) -> None:
    from gateway.runtime.api import run_api
    from gateway.store.outages import private_disk

    if redis_log:
        private_disk.is_short = partial(is_short_of_disk, redis_log)
    logs.configure(live.current.log_level)
    run_api(live, listener, for_bounces)


def _worker(live: LiveSettings, listener: socket.socket, for_bounces: BouncePort) -> None:
    from gateway.runtime.worker import run_worker

    listener.close()  # inherited, and it would keep the port open after the API has stopped
    for_bounces.close()
    logs.configure(live.current.log_level)
    run_worker(live, CHANNELS, None)
