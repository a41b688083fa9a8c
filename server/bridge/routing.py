"""Says which machine answers a request."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from broker.broker import Broker
from broker.cluster.cluster import Cluster
from broker.errors import NotFoundError, RequestError, StoreUnavailableError
from broker.sharing.links import Share
from web.site import STATIC_STAMP

# The first pattern that matches the start of the path counts. Its group says what the request is about, and one
# without a group is answered here. Any other path goes by `?session=ID` or `?machine=NAME`.
ROUTES = tuple(
    re.compile(pattern)
    for pattern in (
        r"/api/sessions/\w+/previews$|/s/\w+/ports/|(/machines/[^/]+)?/ports/",  # A preview's origin is here.
        r"/(api/sessions|s)/\w+/move$",
        r"/signin|/signout|/(api|settings)/devices|/api/(pairings|token)|/settings/dialogs/(pairing|token)",
        r"/(api/sessions|s)/(?!import$)(?P<session>\w+)",
        r"/preview/(?P<session>\w+)\.",
        r"/shared/(?P<link>[^/]+)",
        r"/static/(?P<stamp>[0-9a-f]{10})/",  # A page of another version needs that version's scripts.
    )
)
ASK_STAMP = "static.stamp"
STAMP_SECONDS = 3


@dataclass(frozen=True)
class Addressee:
    machine: str
    is_named: bool = False
    """Whether the client asked for this very machine, so that no other may answer in its place."""
    share: Share | None = None


class Router:
    def __init__(self, broker: Broker, cluster: Cluster) -> None:
        self._broker = broker
        self._cluster = cluster
        self._stamps: dict[str, tuple[int, str]] = {}
        """By machine, its epoch and the stamp of its static files."""
        cluster.handle(ASK_STAMP, _own_stamp)

    async def addressee(self, connection: HTTPConnection, *, is_signed_in: bool) -> Addressee | None:
        """Returns where a request belongs, or None if that is nowhere in particular."""
        found = next(filter(None, (route.match(connection.scope["path"]) for route in ROUTES)), None)
        if found:
            about = found.groupdict()
        else:
            about = {key: connection.query_params.get(key, "") for key in ("session", "machine") if is_signed_in}
        with suppress(NotFoundError, StoreUnavailableError):  # The route here has the answer for those.
            if id := about.get("session"):
                return Addressee((await self._broker.queries.get(id)).machine)
            if secret := about.get("link"):
                share = await self._broker.shares.open(secret)
                return Addressee((await self._broker.queries.get(share.session)).machine, share=share)
            if stamp := about.get("stamp"):
                return await self._holder_of(stamp)
        return Addressee(about["machine"], is_named=True) if about.get("machine") else None

    async def _holder_of(self, stamp: str) -> Addressee | None:
        if stamp == STATIC_STAMP:
            return None
        names = [name for name in self._cluster.machines if self._cluster.is_reachable(name)]
        stamps = await asyncio.gather(*map(self._stamp_of, names))
        return Addressee(names[stamps.index(stamp)]) if stamp in stamps else None

    async def _stamp_of(self, name: str) -> str | None:
        epoch = self._cluster.machines[name].epoch
        if name not in self._stamps or self._stamps[name][0] != epoch:
            try:
                self._stamps[name] = epoch, await self._cluster.call(name, ASK_STAMP, seconds=STAMP_SECONDS)
            except RequestError:
                return None
        return self._stamps[name][1]


async def _own_stamp(_: None) -> str:
    return STATIC_STAMP
