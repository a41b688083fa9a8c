"""The hosts that a secret may be sent to: `example.com`, `*.example.com`, `localhost:8080` or `http://nas.lan`."""

import re
from collections.abc import Iterable

from tools.common.addresses import is_loopback, parse

HOST = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<any>\*\.)?(?P<name>\[[\da-f:.]+\]|[\w.-]+)(?P<port>:\d{1,5})?(?:/.*)?"
)


def normalized(host: str) -> str | None:
    """Returns a host as it is stored, or None if it is none. Of a whole address, only the host is kept."""
    found = HOST.fullmatch(host.strip().lower())
    url = parse(f"https://{found['name']}{found['port'] or ''}") if found else None
    if not (found and url and (name := (url.host or "").strip("."))) or (found["any"] and "." not in name):
        return None
    return f"{'http://' * (found['scheme'] == 'http')}{found['any'] or ''}{name}{found['port'] or ''}"


def admit(hosts: Iterable[str], address: str) -> bool:
    """Says whether an address is on one of the hosts. Plain http counts on this machine, or where a host says so."""
    url = parse(address)
    if url is None or url.scheme not in ("http", "https"):
        return False
    name = (url.host or "").rstrip(".")
    is_private = url.scheme == "https" or is_loopback(name.strip("[]"))
    return any(
        (name.endswith(f".{host['name']}") if host["any"] else name == host["name"])
        and (not host["port"] or int(host["port"][1:]) == url.port)
        and (is_private or host["scheme"] == "http")
        for host in map(HOST.fullmatch, hosts)
        if host
    )
