"""The `find` tool."""

from typing import Annotated

from pydantic import Field

from tools.base.context import Paths
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.files.globs import GlobSet
from tools.files.names import SearchRoot
from tools.files.search import Search, run_search


@tool(Traits("read", reads_path=True))
async def find(
    context: Paths,
    pattern: Annotated[str, Field(min_length=1, max_length=1000)],
    path: SearchRoot = ".",
    limit: Annotated[int, Field(ge=1)] = 500,
) -> Result:
    """Find files and folders under path by a glob, such as *.{js,ts} or src/**/test_*.py. Honours .gitignore."""

    def work(search: Search) -> None:
        is_absolute = pattern.startswith(f"{search.root}/")
        globs = GlobSet(pattern.removeprefix(str(search.root)) if is_absolute else pattern)
        for entry in search.walk(globs):
            search.add_match(search.name(entry.path) + ("/" if entry.is_folder else ""))

    return await run_search(context, path, limit, work)
