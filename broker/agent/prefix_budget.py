"""Decides what a request's prefix has room for, so that a small context window still has room for the conversation.

It depends on nothing but the window and the sizes, so the prefix stays the same from turn to turn. Sizes are in bytes.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from broker.models.meter import BYTES_PER_TOKEN
from broker.protocol.blocks import ToolSchema
from broker.protocol.events import LeftOutTool
from tools.base.tool import Tool

PREFIX_SHARE = 3 / 8
MAX_PREFIX_SHARE = 1 / 2
"""Only the essential tools and the instruction files may take the prefix past its usual share."""
MCP_SHARE = 1 / 10
LIST_SHARE = 1 / 20
MIN_LIST_BYTES = 400
MAX_LIST_BYTES = 8000
MAX_OFFERED = 126  # OpenAI takes 128 tools, and the lookup needs two.

ALWAYS = ("bash", "read")
ESSENTIAL = ("edit", "write")
PREFERRED = ("skill", "grep", "find", "jobs", "ask", "web_search", "web")


@dataclass(frozen=True)
class PrefixPlan:
    left_out: tuple[LeftOutTool, ...]
    has_lookup: bool
    """Whether the model can still find and call the tools that are left out."""
    instruction_bytes: int
    skill_bytes: int
    list_bytes: int


def schema_of(tool: Tool) -> ToolSchema:
    return _schema(tool.name, tool.description, json.dumps(tool.parameters))


@lru_cache(maxsize=2 * MAX_OFFERED)  # Validating them all again would hold up each turn's first request.
def _schema(name: str, description: str, parameters: str) -> ToolSchema:
    return ToolSchema(name=name, description=description, parameters=json.loads(parameters))


def plan(
    window: int, tools: Sequence[Tool], lookup: Sequence[Tool], *, fixed: int, instructions: int, skills: int
) -> PrefixPlan:
    """Gives room to the essential tools, the lookup, the instruction files, the skills and then the other tools."""
    whole = window * BYTES_PER_TOKEN
    usual, most = int(whole * PREFIX_SHARE), int(whole * MAX_PREFIX_SHARE)
    sizes = {tool.name: schema_of(tool).size for tool in tools}
    served = [tool.name for tool in tools if tool.mcp_server]
    left_out: dict[str, LeftOutTool] = {}
    if sum(sizes[name] for name in served) > whole * MCP_SHARE:
        left_out = {name: LeftOutTool(name=name, reason="mcp") for name in served}
    waiting = [tool.name for tool in sorted(tools, key=_rank) if tool.name not in left_out]
    if len(waiting) == len(tools) <= MAX_OFFERED and fixed + instructions + skills + sum(sizes.values()) <= usual:
        return PrefixPlan((), False, instructions, skills, 0)

    used, offered = fixed, 0

    def offer(names: Sequence[str], limit: int) -> None:
        nonlocal used, offered
        for name in [name for name in waiting if name in names]:
            waiting.remove(name)
            if offered and name not in ALWAYS and used + sizes[name] > limit:
                left_out[name] = LeftOutTool(name=name, reason="window")
            elif offered >= MAX_OFFERED:
                left_out[name] = LeftOutTool(name=name, reason="count")
            else:
                used, offered = used + sizes[name], offered + 1

    offer((*ALWAYS, *ESSENTIAL), most)
    lookup_bytes = sum(schema_of(tool).size for tool in lookup) + MIN_LIST_BYTES
    has_lookup = bool(lookup) and used + lookup_bytes <= most
    used += lookup_bytes if has_lookup else 0
    instructions = max(0, min(instructions, most - used))
    used += instructions
    offer(("skill",), usual)
    if "skill" in left_out and not has_lookup:
        skills = 0
    skills = max(0, min(skills, max((usual - used) // 2, usual - used - sum(sizes[name] for name in waiting))))
    used += skills
    offer(list(waiting), usual)
    list_bytes = min(MAX_LIST_BYTES, MIN_LIST_BYTES + max(0, min(int(whole * LIST_SHARE), usual - used)))
    in_order = tuple(left_out[name] for name in sizes if name in left_out)
    return PrefixPlan(in_order, has_lookup and bool(left_out), instructions, skills, list_bytes)


def shares(sizes: Sequence[int], total: int) -> list[int]:
    """Divides a total evenly. The small ones leave what they don't need to the others."""
    given = [0] * len(sizes)
    for place, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], total // (len(sizes) - place))
        total -= given[index]
    return given


def _rank(tool: Tool) -> tuple[int, bool, bool]:
    """Sorts the named tools first, then the person's own Python tools, the other built-in ones, and MCP's."""
    named = (*ALWAYS, *ESSENTIAL, *PREFERRED)
    return named.index(tool.name) if tool.name in named else len(named), bool(tool.mcp_server), not tool.is_extension
