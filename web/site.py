"""Tells templates the site's title, its sub-path and the address of its static files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

STATIC_FOLDER = Path(__file__).with_name("static")


def _stamp() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in STATIC_FOLDER.rglob("*") if path.is_file()):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]


STATIC_STAMP = _stamp()


def static_address(base: str) -> str:
    return f"{base}/static/{STATIC_STAMP}"


@dataclass(frozen=True)
class Site:
    title: str
    base: str
    """The sub-path that every address starts with: empty, or such as `/agent`."""
    has_machines: bool = False
    """Whether this Moorage may have several machines, so that pages say which is meant."""

    @property
    def static(self) -> str:
        """Returns the address of scripts and styles.

        It changes whenever they do, so a browser can cache them forever.
        """
        return static_address(self.base)
