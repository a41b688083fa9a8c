"""Lets an HTML page in a sandboxed frame load its own styles, scripts and pictures.

Such a frame has no credentials, so its address holds a grant: a secret that is good for an hour, and only for the
kinds of file that a page is made of, under the one root that the page is in.
"""

import secrets
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from broker.errors import ForbiddenError
from broker.workspaces.files import media_types

GRANT_SECONDS = 3600
MAX_GRANTS = 50
MAX_WATCHED_FILES = 200
PAGE_TYPES = {".css": "text/css", ".js": "text/javascript", ".mjs": "text/javascript"}
PAGE_FAMILIES = ("text/html", "image/", "font/", "audio/", "video/")


@dataclass
class PreviewGrant:
    session: str
    root: Path
    page: Path
    runs_scripts: bool
    secret: str = field(init=False)
    expires: float = 0
    _stamps: dict[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.secret = f"{self.session}.{secrets.token_urlsafe(24)}"  # So that another machine knows whom to ask.

    def authorize(self, real: Path) -> str:
        """Returns the media type with which the page gets a file. Raises ForbiddenError."""
        media_type = media_types.media_type(real)
        media_type = media_type if media_type.startswith(PAGE_FAMILIES) else PAGE_TYPES.get(real.suffix.lower(), "")
        if not (media_type and real.is_relative_to(self.root)) or self._is_hidden(real):
            raise ForbiddenError("A previewed page gets only pages, styles, scripts, fonts and media from around it.")
        if len(self._stamps) < MAX_WATCHED_FILES:
            self._stamps.setdefault(real, _stamp(real))
        return media_type

    @property
    def is_outdated(self) -> bool:
        """Says whether a file that the page has loaded has changed since."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.copy().items())

    def _is_hidden(self, real: Path) -> bool:
        """Says whether a file is hidden from the page. A hidden folder is open only to a page inside it."""
        below = (each for each in (real, *real.parents) if not self.page.is_relative_to(each))
        return any(each.name.startswith(".") for each in below)


class PreviewGrants:
    def __init__(self) -> None:
        self._issued: list[PreviewGrant] = []
        self._lock = threading.Lock()

    def issue(self, session: str, root: Path, page: Path, *, runs_scripts: bool) -> PreviewGrant:
        """Returns a page's grant. It stays the same until one of the page's files changes, which reloads the frame."""
        same = (each for each in self._valid() if (each.session, each.page) == (session, page))
        found = next((each for each in same if each.runs_scripts == runs_scripts), None)
        chosen = found if found and not found.is_outdated else PreviewGrant(session, root, page, runs_scripts)
        chosen.expires = time.monotonic() + GRANT_SECONDS
        with self._lock:
            self._issued = [chosen, *(each for each in self._valid() if each is not chosen)][:MAX_GRANTS]
        return chosen

    def find(self, secret: str) -> PreviewGrant | None:
        return next(
            (each for each in self._valid() if secret.isascii() and secrets.compare_digest(each.secret, secret)), None
        )

    def revoke_all(self) -> None:
        with self._lock:
            self._issued = []

    def _valid(self) -> list[PreviewGrant]:
        return [each for each in self._issued if time.monotonic() < each.expires]


def _stamp(path: Path) -> str:
    try:
        return media_types.stamp(path.stat())
    except OSError:
        return ""
