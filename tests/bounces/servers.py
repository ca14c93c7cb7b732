"""Postfix and Dovecot, each on loopback and from a folder of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import Process, eventually, free_port

_QUEUES = "incoming active deferred bounce defer trace flush hold corrupt private public pid"
_SERVICES = """
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
smtp unix - - n - - smtp
error unix - - n - - error
retry unix - - n - - error
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""


def _program(name):
    if os.geteuid() != 0 or not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"needs {name}, and root")
    return path


@contextlib.contextmanager
def _folder():
    """Not under pytest's own, which the servers' users may not enter."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextlib.contextmanager
def _running(process, port):
    def answers():
        with socket.socket() as probe:
            return not process.running or probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        process.start()
        eventually(answers, what=process.name)
        assert process.running
        yield
    finally:
        if process.running:
            process.stop()
        print(process.log[-4000:])


@contextlib.contextmanager
def postfix(routes, aliases):
    """Gives its port. It asks no DNS, and delivers only to `routes`: a port on loopback for each domain."""
    postconf, port = _program("postconf"), free_port()
    daemons = subprocess.check_output([postconf, "-dh", "daemon_directory"], text=True).strip()
    with _folder() as folder:
        for name in ("data", *(f"queue/{each}" for each in _QUEUES.split())):
            (folder / name).mkdir(parents=True)
            shutil.chown(folder / name, "postfix")
        transports = ", ".join(f"{domain}=smtp:[127.0.0.1]:{to}" for domain, to in routes.items())
        settings = {
            "compatibility_level": "3.6",
            "queue_directory": folder / "queue",
            "data_directory": folder / "data",
            "maillog_file": "/dev/stdout",
            "myhostname": "relay.example.org",
            "inet_interfaces": "127.0.0.1",
            "inet_protocols": "ipv4",
            "mynetworks": "127.0.0.1/32",
            "mydestination": "",
            "alias_maps": "",
            "local_recipient_maps": "",
            "notify_classes": "",
            "smtp_dns_support_level": "disabled",
            "smtpd_peername_lookup": "no",
            "smtpd_client_event_limit_exceptions": "static:all",
            "smtp_connection_cache_on_demand": "no",
            "in_flow_delay": "0",
            "default_transport": "error:no route",
            "transport_maps": f"inline:{{{transports}}}",
            "virtual_alias_domains": "",
            "virtual_alias_maps": f"inline:{{{', '.join(f'{name}={to}' for name, to in aliases.items())}}}",
        }
        (folder / "main.cf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        (folder / "master.cf").write_text(f"127.0.0.1:{port} inet n - n - - smtpd{_SERVICES}")
        for name in ("main.cf", "master.cf"):
            os.utime(folder / name, (0, 0))  # Postfix waits until a new file has cooled
        with _running(Process("postfix", [f"{daemons}/master", "-c", folder, "-d"], folder), port):
            yield port


@contextlib.contextmanager
def dovecot(password, authority):
    """Gives its ports for STARTTLS and for TLS. Each user name has a mailbox."""
    program, plain, secure = _program("dovecot"), free_port(), free_port()
    is_2_3 = subprocess.check_output([program, "--version"], text=True).startswith("2.3")
    with _folder() as folder:
        (folder / "mail").mkdir()
        shutil.chown(folder / "mail", "nobody")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
        for_2_3 = f"""
ssl_cert = <{pem}
ssl_key = <{pem}
mail_location = maildir:{folder}/mail/%u
passdb {{\n driver = static\n args = password={password}\n}}
"""
        for_2_4 = f"""
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {pem}
ssl_server_key_file = {pem}
mail_driver = maildir
mail_path = {folder}/mail/%{{user}}
passdb static {{\n password = {password}\n}}
"""
        (folder / "dovecot.conf").write_text(f"""{for_2_3 if is_2_3 else for_2_4}
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
mail_uid = nobody
mail_gid = nogroup
service anvil {{\n unix_listener anvil-auth-penalty {{\n mode = 0\n }}\n}}
service imap-login {{
 chroot =
 inet_listener imap {{\n port = {plain}\n }}
 inet_listener imaps {{\n port = {secure}\n }}
}}
""")
        with _running(Process("dovecot", [program, "-F", "-c", folder / "dovecot.conf"], folder), plain):
            yield plain, secure
