import threading
from socketserver import BaseRequestHandler, ThreadingUDPServer

import dns.message
import dns.rcode
import dns.rrset
from dns.rdtypes.ANY.TXT import TXT


class DnsServer(ThreadingUDPServer):
    """Answers on loopback from `zone`, which maps a name to its TXT records, or to "silent" or "SERVFAIL"."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.zone, self.otherwise, self.asked = {}, "NXDOMAIN", []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Answer(BaseRequestHandler):
    def handle(self):
        packet, channel = self.request
        reply = dns.message.make_response(dns.message.from_wire(packet))
        question = reply.question[0]
        self.server.asked.append(name := question.name.to_text(omit_final_dot=True))
        if (found := self.server.zone.get(name, self.server.otherwise)) == "silent":
            return
        if isinstance(found, str):
            reply.set_rcode(dns.rcode.from_text(found))
        elif found:
            pieces = [[text.encode()[at : at + 255] for at in range(0, len(text), 255)] for text in found]
            records = [TXT(question.rdclass, question.rdtype, each) for each in pieces]
            reply.answer.append(dns.rrset.from_rdata_list(question.name, 60, records))
        channel.sendto(reply.to_wire(), self.client_address)
