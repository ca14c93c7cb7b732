"""A proxy in front of the real gateway, which can lose replies and answer in its place."""

import httpx

from tests.support.web import Reply, WebServer

_PATHS = ("/notify", "/notify/batch", "/events", "/templates", "/recipients")


class Front(WebServer):
    def __init__(self, deployment):
        super().__init__()
        self._upstream = httpx.Client(base_url=deployment.url, timeout=60, trust_env=False)
        self.replies = []
        for path in _PATHS:
            self.always(path, self.forward)

    def forward(self, request, **options):
        headers = {name: value for name, value in request.headers.items() if name in ("authorization", "content-type")}
        reply = self._upstream.request(
            request.method, request.path, params=request.query, headers=headers, content=request.body
        )
        self.replies.append(reply)
        kept = {name: value for name, value in reply.headers.items() if name in ("content-type", "retry-after")}
        return Reply(reply.status_code, reply.content, kept, **options)

    def lose_reply(self, request):
        return self.forward(request, drop=True)

    def stall_reply(self, request):
        return self.forward(request, delay=60)

    def stop(self):
        super().stop()
        self._upstream.close()
