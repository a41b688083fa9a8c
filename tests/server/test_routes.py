import asyncio
import re
from pathlib import Path

import httpx2
from fastapi import FastAPI
from starlette.middleware import Middleware

import server
from server.routes import RouteLoader, all_routers


def test_every_router_is_listed_once():
    having = [path for path in Path(server.__file__).parent.rglob("*.py") if "\nrouter = " in path.read_text()]
    routers = all_routers()
    assert len(having) == len(routers) == len({id(router) for router in routers})


def test_no_route_hides_a_later_one():
    routes = [(it, getattr(it, "methods", {"socket"})) for router in all_routers() for it in router.routes]
    for place, (route, methods) in enumerate(routes):
        path = re.sub(r"{.*?}", "x", route.path)
        assert not [it.path for it, its in routes[:place] if its & methods and it.path_regex.match(path)], route.path


async def test_routes_are_added_only_as_far_as_a_request_needs():
    modules = ["server.api.health", "server.api.manifest", "server.api.schema"]
    app = FastAPI(openapi_url=None, middleware=[Middleware(RouteLoader, modules)])
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://moorage") as client:
        at_once = await asyncio.gather(*(client.get("/healthz") for _ in range(3)))
        assert [it.status_code for it in at_once] == [200] * 3 and len(app.routes) == 1
        assert (await client.post("/healthz")).status_code == 405  # A later module might have had the method.
        assert (await client.get("/nowhere")).status_code == 404 and len(app.routes) == len(modules)
