"""Where the agent may go on the web: to http and https addresses, and never to Moorage itself."""

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import unquote

from pydantic_core import Url, ValidationError

from tools.errors import ToolError

OWN_ADDRESS = "Refused: that is Moorage's own address, which the agent may not open."
LONGEST_ADDRESS = 32_000
LOOKUP_SECONDS = 5
# What a browser in a container calls this machine. They need not resolve here.
CONTAINER_NAMES = ("host.docker.internal", "host.containers.internal")


class AddressPolicy:
    """Checks the addresses that the agent opens."""

    def __init__(self, own: Iterable[str] = ()) -> None:
        """`own` starts with the address that the server listens on. The others are those of its proxies."""
        urls = [Url(each) for each in own]
        self.names = frozenset((_name(url), url.port or 0) for url in urls)
        """The host names of Moorage and its proxies, each with its port."""
        self.ports = frozenset(url.port or 0 for url in urls if url is urls[0] or is_loopback(_name(url)))
        """The ports on which any name of this machine leads to Moorage."""

    async def check(self, address: str) -> str:
        """Returns the address to open, spelled as a browser would. Raises ToolError if it is not allowed."""
        if len(address) > LONGEST_ADDRESS:
            raise ToolError(f"The address is longer than {LONGEST_ADDRESS:,} characters.")
        url = parse(address)
        if url is None or url.scheme not in ("http", "https"):
            raise ToolError("Only http and https addresses can be opened, such as https://example.com/.")
        if await self.is_own(address):
            raise ToolError(OWN_ADDRESS)
        return str(url)

    async def is_own(self, address: str) -> bool:
        """Says whether an address leads to Moorage. It looks a name up only if the port is one of Moorage's."""
        if (url := parse(address)) is None or not url.host:
            return False
        name = _name(url)
        if (name, url.port) in self.names:
            return True
        if url.port not in self.ports:
            return False
        if is_loopback(name) or name in CONTAINER_NAMES:
            return True
        try:
            return await asyncio.wait_for(asyncio.to_thread(resolves_to_this_machine, name), LOOKUP_SECONDS)
        except TimeoutError:
            return True  # A slow answer must not be a way in.


def parse(address: str) -> Url | None:
    """Parses an address as browsers do, so that odd ones such as `http://0x7f.1` mean the same here as there."""
    try:
        return Url(address)
    except (ValidationError, UnicodeError):
        return None


def file_path(address: str) -> str | None:
    """Returns the path that a `file:` address of this machine names."""
    url = parse(address)
    return unquote(url.path or "/") if url and url.scheme == "file" and not url.host else None


def origin(address: str) -> str:
    """Returns an origin such as `https://example.com`, or only the scheme for an address such as `about:blank`."""
    url = parse(address)
    if url is None or not url.host:
        return f"{address.partition(':')[0][:30]}:"
    usual = url.port in (None, {"http": 80, "https": 443}.get(url.scheme))
    return f"{url.scheme}://{url.host}" + ("" if usual else f":{url.port}")


def machine_addresses() -> set[IPv4Address | IPv6Address]:
    """Returns the IP addresses of this machine's network interfaces."""
    import psutil

    found = (each for interface in psutil.net_if_addrs().values() for each in interface)
    return {_ip(each.address) for each in found if each.family in (socket.AF_INET, socket.AF_INET6)}


def _name(url: Url) -> str:
    return (url.host or "").strip("[]").rstrip(".")


def _ip(text: str) -> IPv4Address | IPv6Address:
    ip = ip_address(text.partition("%")[0])
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip


def is_loopback(name: str) -> bool:
    try:
        return _ip(name).is_loopback or _ip(name).is_unspecified
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


def resolves_to_this_machine(name: str) -> bool:
    try:
        found = {str(address[0]) for *_, address in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError):
        return False
    return any(map(is_loopback, found)) or not machine_addresses().isdisjoint(map(_ip, found))
