"""Translates between a call as a model sends it and as the log holds it: the real tool, with converted arguments."""

import json

from broker.agent.history import Conversation
from broker.protocol import events as e
from broker.protocol.blocks import SentCall, ToolCall
from tools.base.tool import Tool
from tools.extensions import lookup
from tools.extensions.tool_set import ToolSet


def for_log(call: ToolCall, tools: ToolSet) -> ToolCall:
    """Unwraps a call of `use_tool`, and converts the arguments. If that changes the call, `sent` keeps the original."""
    if call.malformed is not None:
        return call
    name, arguments = (call.name == lookup.USE and lookup.unwrap(call.arguments)) or (call.name, call.arguments)
    malformed = None
    if not isinstance(arguments, dict):
        arguments, malformed = {}, arguments if isinstance(arguments, str) else json.dumps(arguments)
    elif tool := tools.find(name):
        arguments = tool.convert(arguments)
    if (name, arguments) == (call.name, call.arguments):
        return call
    sent = SentCall(name=call.name, arguments=call.arguments)
    return ToolCall(id=call.id, name=name, arguments=arguments, malformed=malformed, echo=call.echo, sent=sent)


def for_model(call: ToolCall, prefix: e.PrefixSet, *, is_own: bool) -> ToolCall:
    """Returns a call as its own model sent it, for the cache and signatures, or else as the prefix takes it."""
    if is_own:
        return call.model_copy(update=dict(call.sent)) if call.sent else call
    if call.name in prefix.looked_up:
        return call.model_copy(update={"name": lookup.USE, "arguments": lookup.wrap(call.name, call.arguments)})
    return call


def unseen_schema(tool: Tool, conversation: Conversation) -> str | None:
    """Returns a tool's schema unless a result since the last summary holds it."""
    schema = lookup.definition(tool)
    results = (entry.event for entry in conversation.entries if isinstance(entry.event, e.ToolResult))
    return None if any(schema in result.text for result in results) else schema


def is_misnamed(call: ToolCall, tool: Tool) -> bool:
    """Returns whether a call lacks a required argument or has an unknown one, which a server might silently ignore."""
    known, given = tool.parameters.get("properties"), call.arguments.keys()
    return bool(set(tool.parameters.get("required", ())) - given or (known and given - known.keys()))
