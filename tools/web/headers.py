"""Reads the headers that the model gives for a request, and puts in the secrets that may go to its address."""

import base64
import re

from tools.base.context import HostSecrets
from tools.common.masking import PLACEHOLDER
from tools.common.secret_values import UnresolvedValueError, fit_for_header
from tools.errors import ToolError

HEADER = re.compile(r"([A-Za-z0-9_-]{1,100}):(.+)")
BASIC = re.compile(r"Basic ([^:]*:.*)", re.IGNORECASE)
# These decide which site gets a request, and where it ends.
RESERVED = ("host", "content-length", "transfer-encoding", "connection")


def headers_for(secrets: HostSecrets, lines: str, address: str) -> dict[str, str]:
    """Parses headers. Raises ToolError if a line is none, or names a secret that may not go to the address."""
    headers = {}
    for line in filter(None, map(str.strip, lines.splitlines())):
        if not (found := HEADER.fullmatch(line)):
            raise ToolError("Write each header on a line of its own, as `Authorization: Bearer [secret:NAME]`.")
        if (name := found[1].lower()) in RESERVED:
            raise ToolError(f"The header {name} cannot be set.")
        value = PLACEHOLDER.sub(lambda each: secrets.for_address(each["name"], address), found[2].strip())
        if basic := BASIC.fullmatch(value):  # The model cannot encode a password that it has never seen.
            value = f"Basic {base64.b64encode(basic[1].encode(errors='replace')).decode()}"
        try:
            headers[name] = fit_for_header(value)
        except UnresolvedValueError as error:
            raise ToolError(f"The header {name} {error}.") from None
    return headers
