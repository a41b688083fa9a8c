"""Answers the requests that another machine has let in, with addresses that work for that machine's client."""

import asyncio
from dataclasses import replace

from pydantic import BaseModel
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp

from broker.cluster.streams import Stream
from server.auth.origins import Origins
from server.bridge import relay
from server.dependencies import AppState

REQUESTS = "requests"


class Caller(BaseModel, frozen=True):
    """What the routes must know of the machine that the client reached."""

    title: str
    base: str
    public_url: str | None
    https_origins: list[str]
    body_limit: int

    @classmethod
    def of(cls, connection: HTTPConnection, state: AppState) -> "Caller":
        host = connection.headers.get("host", "")
        return cls(
            title=state.site.title,
            base=state.site.base,
            public_url=state.settings.public_url,
            https_origins=[f"https://{host.lower().removesuffix(':443')}"] if state.origins.is_https(host) else [],
            body_limit=connection.state.body_limit,
        )


async def answer(app: ASGIApp, state: AppState, stream: Stream) -> None:
    scope, context = await relay.accept(stream)
    caller = Caller.model_validate(context)
    scope["state"] = {
        "bridged": replace(
            state,
            site=replace(state.site, title=caller.title, base=caller.base),
            settings=state.settings.model_copy(update={"public_url": caller.public_url}),
            origins=Origins(caller.https_origins, bind_name="", on_loopback=False),
        ),
        "body_limit": caller.body_limit,
        "device": None,
        "signed_out": asyncio.Event(),  # The other machine watches for that, and ends the stream.
    }
    await relay.serve(stream, app, scope)
