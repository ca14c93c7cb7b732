import base64
import contextlib
import select
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class ProxyServer(ThreadingTCPServer):
    """Makes tunnels, and only to 127.0.0.1: by that address, or by one of `names`.

    `asked` lists what it was asked for. While `answer` is set it says that and hangs up; None of it if it is "stall".
    """

    daemon_threads, request_queue_size = True, 128

    def __init__(self, login=None):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.login, self.asked, self.names, self.answer = login, [], {"127.0.0.1"}, None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Tunnel(StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            self.wfile.write(self._serve(self.server))

    def _serve(self, proxy):
        method, target, _ = self.rfile.readline().decode().split()
        headers = b"".join(iter(lambda: self.rfile.readline().strip(), b""))
        proxy.asked.append(target)
        if proxy.answer is not None:
            return self.rfile.read() if proxy.answer == "stall" else proxy.answer
        if proxy.login and base64.b64encode(proxy.login.encode()) not in headers:
            return b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"
        host, _, port = target.rpartition(":")
        if method != "CONNECT" or host not in proxy.names:
            return b"HTTP/1.1 502 Bad Gateway\r\n\r\n"
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            self.wfile.write(b"HTTP/1.0 200 Connection established\r\nProxy-Agent: stand-in\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        return b""
