"""OpenAI Chat Completions, with the thinking of its compatible providers."""

import json

from tests.support.provider.replies import Call, CutOff, Say, Think
from tests.support.provider.rules import Pairing, check_data_url, check_tools, new_id, only, require

BASE = "/v1"
OVERFLOW = "This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
WRONG_KEY = 401, "Incorrect API key provided: {key}."
EFFORTS = (None, "none", "minimal", "low", "medium", "high", "xhigh", "max")

PARAMETERS = """model messages stream stream_options max_tokens max_completion_tokens tools tool_choice store
    temperature top_p reasoning_effort prompt_cache_key"""
FIELDS = {
    "system": "role content",
    "user": "role content",
    "assistant": "role content tool_calls reasoning_content reasoning reasoning_details",
    "tool": "role content tool_call_id name",
}


def key_in(headers):
    return headers.get("authorization", "").removeprefix("Bearer ")


def check(request, dialect):
    body = request.body
    only(body, f"{PARAMETERS} {dialect}", "request")
    require(body.get("reasoning_effort") in EFFORTS, "reasoning_effort is not a known effort")
    require(body.get("max_tokens", body.get("max_completion_tokens", 1)) >= 1, "max_tokens must be at least 1")
    require(body.get("tools") != [], "tools must not be empty")
    check_tools([(tool["function"]["name"], tool["function"]["parameters"]) for tool in body.get("tools", [])])
    require(body["messages"][-1]["role"] in ("user", "tool"), "the last message must be a user's or a tool's")
    pairing = Pairing(r".{1,40}")
    for message in body["messages"]:
        only(message, f"{FIELDS[message['role']]} {dialect}", f"a {message['role']} message")
        require(message.get("content") or message.get("tool_calls"), f"a {message['role']} message is empty")
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            if part["type"] == "image_url":
                require(message["role"] == "user", "images are only allowed in messages with the role user")
                check_data_url(part["image_url"]["url"])
            else:
                require(part["text"], "a text part is empty")
        if message["role"] == "tool":
            pairing.result(message["tool_call_id"])
            continue
        pairing.settled()
        for call in message.get("tool_calls", []):
            only(call, f"id type function {dialect}", "a tool call")
            pairing.call(call["id"], call["function"]["name"])
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments are not a JSON object")
    pairing.settled()


def stream(request, parts, usage):
    yield _chunk({"role": "assistant", "content": ""})
    finish, calls = "stop", 0
    for part in parts:
        if isinstance(part, Say):
            field = "reasoning_content" if isinstance(part, Think) else "content"
            yield from (_chunk({field: piece}) for piece in part.pieces())
        elif isinstance(part, Call):
            function = {"name": part.tool, "arguments": ""}
            yield _chunk({"tool_calls": [{"index": calls, "id": new_id("call_"), "function": function}]})
            for piece in part.pieces():
                yield _chunk({"tool_calls": [{"index": calls, "function": {"arguments": piece}}]})
            finish, calls = "tool_calls", calls + 1
        elif isinstance(part, CutOff):
            finish = "length"
        else:
            yield part
    yield _chunk({}, finish)
    if request.body.get("stream_options", {}).get("include_usage"):
        counts = {"prompt_tokens": usage.input + usage.cache_read, "completion_tokens": usage.output}
        counts |= {"total_tokens": usage.total, "prompt_tokens_details": {"cached_tokens": usage.cache_read}}
        yield _chunk({}) | {"choices": [], "usage": counts}


def error(status, message):
    type = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": type, "param": None, "code": None}}


def stream_error(status, message):
    return {"error": {"message": message, "code": status}}


def listing(models, query):
    return {"object": "list", "data": [{"object": "model", "created": 1, "owned_by": "us"} | model for model in models]}


def _chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
