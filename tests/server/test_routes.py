import re
from pathlib import Path

import server
from server.routes import all_routers


def test_every_router_is_listed_once():
    having = [path for path in Path(server.__file__).parent.rglob("*.py") if "\nrouter = " in path.read_text()]
    routers = all_routers()
    assert len(having) == len(routers) == len({id(router) for router in routers})


def test_no_route_hides_a_later_one():
    routes = [(it, getattr(it, "methods", {"socket"})) for router in all_routers() for it in router.routes]
    for place, (route, methods) in enumerate(routes):
        path = re.sub(r"{.*?}", "x", route.path)
        assert not [it.path for it, its in routes[:place] if its & methods and it.path_regex.match(path)], route.path
