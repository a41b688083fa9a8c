"""Fetches an address with a plain GET."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urljoin

from tools.common.addresses import AddressPolicy
from tools.errors import ToolError
from tools.web import http
from tools.web.body import content_of, read_limited
from tools.web.result import ReadResult

MAX_REDIRECTS = 10
ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8"


async def get(addresses: AddressPolicy, address: str, headers: Mapping[str, str] | None = None) -> ReadResult:
    """Fetches an address that the caller has checked, and checks each one that a redirect leads to.

    The headers go with the first request only.
    """
    sent = dict(headers or {})
    async with http.connect("The site") as client:
        for _ in range(MAX_REDIRECTS + 1):
            async with client.stream("GET", address, headers={"accept": ACCEPT} | sent) as response:
                if not response.has_redirect_location:
                    body = await read_limited(response.aiter_bytes(), response.headers.get("content-type", ""))
                    break
            address, sent = await _follow(addresses, address, response.headers["location"]), {}
        else:
            raise ToolError(f"The site redirected more than {MAX_REDIRECTS} times.")
    content = await content_of(body, address)
    if headers and not sent:
        content = replace(content, notes=(*content.notes, "It redirected, and your headers were not sent there."))
    return ReadResult("get", address, content, response.status_code)


async def _follow(addresses: AddressPolicy, address: str, location: str) -> str:
    try:
        return await addresses.check(urljoin(address, location))
    except ValueError:
        raise ToolError("The site redirected to something that is no address.") from None
    except ToolError as error:
        raise ToolError(f"{error} The site redirected there.") from None
