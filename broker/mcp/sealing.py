"""Encrypts the keys in what is typed into the page, so that mcp.json holds `${sealed:…}` in their place."""

import re
import shlex
from dataclasses import dataclass
from urllib.parse import urlsplit

from broker.errors import RequestError
from broker.secrets.vault import Vault
from tools.extensions.mcp.target import CREDENTIAL_NAME, SHORTEST_SECRET_IN_PATH, USER_INFO, VARIABLE

REFERENCE = re.compile(r"(\w+ )?\$(\{[\w:]+\}|[A-Z_][A-Z_\d]*)")
"""A value that only names a variable, such as `Bearer ${TOKEN}`."""
LABELLED = re.compile(r"([\w-]+)(=|: ?)(?!//)(.+)")


@dataclass(frozen=True)
class Sealer:
    vault: Vault
    purpose: str

    def value(self, text: str) -> str:
        """Seals a header's or a variable's value."""
        return text if REFERENCE.fullmatch(text) else self._sealed(text)

    def url(self, url: str) -> str:
        """Seals all that follows the host, if it has a query or a part that is long enough to be a key."""
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.netloc:
            raise RequestError("invalid", "target: Give an address such as https://example.com/mcp, with no password.")
        rest = parts.path.removeprefix("/") + (f"?{parts.query}" if parts.query else "")
        if VARIABLE.search(url) or not _may_hold_a_key(rest):
            return url
        return f"{parts.scheme}://{parts.netloc}/{self._sealed(rest)}"

    def command(self, line: str) -> list[str]:
        """Splits a command line, and seals the arguments that are labelled as keys, or are addresses with one."""
        try:
            words = shlex.split(line)
        except ValueError:
            raise RequestError("invalid", "target: A quotation mark is not closed.") from None
        return [words[0], *map(self._argument, words, words[1:])]

    def _argument(self, before: str, word: str) -> str:
        if VARIABLE.search(word):
            return word
        if (labelled := LABELLED.fullmatch(word)) and CREDENTIAL_NAME.search(labelled[1]):
            return labelled[1] + labelled[2] + self._sealed(labelled[3])
        follows_a_label = before.startswith("-") and "=" not in before and CREDENTIAL_NAME.search(before)
        is_address = USER_INFO.search(word) or _may_hold_a_key(word.partition("://")[2].partition("/")[2])
        return self._sealed(word) if follows_a_label or is_address else word

    def _sealed(self, text: str) -> str:
        return f"${{sealed:{self.vault.encrypt(text, self.purpose)}}}"


def _may_hold_a_key(path: str) -> bool:
    return "?" in path or any(len(step) >= SHORTEST_SECRET_IN_PATH for step in path.split("/"))
