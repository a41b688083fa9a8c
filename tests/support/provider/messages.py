"""Anthropic Messages. A thinking block's signature covers the model, the thinking and all that came before it."""

from tests.support.provider.replies import Call, CutOff, Say, Think
from tests.support.provider.rules import Pairing, check_image, check_tools, new_id, only, require, signature

BASE = ""
OVERFLOW = "prompt is too long: {tokens} tokens > {window} maximum"
WRONG_KEY = 401, "invalid x-api-key"
PAGE = 20

PARAMETERS = "model messages max_tokens stream system tools tool_choice thinking output_config cache_control metadata"
FIELDS = {
    "text": "type text cache_control",
    "image": "type source cache_control",
    "tool_use": "type id name input cache_control",
    "tool_result": "type tool_use_id content is_error cache_control",
    "thinking": "type thinking signature",
    "redacted_thinking": "type data",
}
THINKING = ("thinking", "redacted_thinking")
ERRORS = {401: "authentication", 402: "billing", 403: "permission", 404: "not_found", 429: "rate_limit"}


def key_in(headers):
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")


def check(request, dialect):
    body, messages = request.body, request.body["messages"]
    only(body, f"{PARAMETERS} {dialect}", "request")
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    require(body["max_tokens"] >= 1, "max_tokens must be at least 1")
    require(request.text.count('"cache_control": {') <= 4, "at most 4 blocks may have cache_control")
    require(messages[0]["role"] == "user", "the first message must be the user's")
    require(messages[-1]["role"] == "user", "this model does not support assistant message prefill")
    check_tools([(tool["name"], tool["input_schema"]) for tool in body.get("tools", [])])
    _check_blocks(_blocks(body["system"]) if "system" in body else [])
    _check_thinking(body, dialect)
    _check_images([block for message in messages for block in _blocks(message["content"])])
    pairing = Pairing(r"[a-zA-Z0-9_-]+")
    for number, message in enumerate(messages):
        only(message, "role content", "a message")
        blocks = _blocks(message["content"])
        require(blocks, "all messages must have non-empty content")
        require(blocks[-1]["type"] not in THINKING, "the final block of a message cannot be thinking")
        _check_blocks(blocks)
        for block in blocks:
            if block["type"] == "tool_result":
                pairing.result(block["tool_use_id"])
            elif message["role"] == "user":
                pairing.settled()  # results come first
            elif block["type"] == "tool_use":
                pairing.call(block["id"], block["name"])
                require(isinstance(block["input"], dict), "tool_use.input must be an object")
            elif block["type"] == "thinking" and (block["signature"] or "unsigned" not in dialect):
                expected = _signature(request, messages[:number], block["thinking"])
                require(block["signature"] == expected, f"messages.{number}: invalid signature in thinking block")
        if message["role"] == "user":
            pairing.settled()


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_blocks(blocks):
    for block in blocks:
        only(block, FIELDS[block["type"]], f"a {block['type']} block")
        require(block["type"] != "text" or block["text"].strip(), "text blocks must contain non-whitespace text")
        if block["type"] == "tool_result":
            inner = _blocks(block["content"])
            _check_blocks(inner)
            only_text = all(piece["type"] == "text" for piece in inner)
            require(only_text or not block.get("is_error"), "all content must be text if is_error is true")


def _check_images(blocks):
    blocks = blocks + [inner for block in blocks for inner in _blocks(block.get("content", []))]
    sources = [block["source"] for block in blocks if block["type"] == "image"]
    require(len(sources) <= 100, "too many images")
    for source in sources:
        check_image(source["media_type"], source["data"], 5 * 2**20, 2000 if len(sources) > 20 else 8000)


def _check_thinking(body, dialect):
    thinking = body.get("thinking", {"type": "disabled"})
    require(thinking["type"] in ("adaptive", "enabled", "between_tools", "disabled"), "unknown thinking.type")
    effort = body.get("output_config", {}).get("effort", "high")
    require(effort in ("low", "medium", "high", "xhigh", "max"), "unknown output_config.effort")
    if thinking["type"] != "enabled" or "unbudgeted" in dialect:
        require("budget_tokens" not in thinking, "thinking.budget_tokens: extra inputs are not permitted")
        return
    require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens must be in [1024, max_tokens)")
    turn = []
    for message in body["messages"]:
        first = _blocks(message["content"])[0]["type"]
        turn = [*turn, first] if message["role"] == "assistant" else turn if first == "tool_result" else []
    require(not turn or turn[0] in THINKING, "with thinking enabled, the final assistant turn must start with thinking")


def _signature(request, earlier, thinking):
    def bare(content):
        """Cache marks may move, and earlier thinking may be left out."""
        blocks = [block for block in _blocks(content) if block.get("type") not in THINKING]
        return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]

    prefix = [request.body.get("tools", []), request.body.get("system", []), *(each["content"] for each in earlier)]
    return signature(request.model, [bare(content) for content in prefix], thinking)


def stream(request, parts, usage):
    counts = {"input_tokens": usage.input, "cache_read_input_tokens": usage.cache_read, "output_tokens": 1}
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request.model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": counts}}
    yield {"type": "ping"}
    stop, index = "end_turn", 0
    for part in parts:
        if isinstance(part, Say | Call):
            yield from (event | {"index": index} for event in _block(request, part))
            stop, index = "tool_use" if isinstance(part, Call) else stop, index + 1
        elif isinstance(part, CutOff):
            stop = "max_tokens"
        else:
            yield part
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": usage.output}}
    yield {"type": "message_stop"}


def _block(request, part):
    if isinstance(part, Think):
        block, type, field = {"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking"
    elif isinstance(part, Call):
        block = {"type": "tool_use", "id": new_id("toolu_"), "name": part.tool, "input": {}}
        type, field = "input_json_delta", "partial_json"
    else:
        block, type, field = {"type": "text", "text": ""}, "text_delta", "text"
    yield {"type": "content_block_start", "content_block": block}
    yield from ({"type": "content_block_delta", "delta": {"type": type, field: piece}} for piece in part.pieces())
    if isinstance(part, Think):
        signed = _signature(request, request.body["messages"], part.whole)
        yield {"type": "content_block_delta", "delta": {"type": "signature_delta", "signature": signed}}
    yield {"type": "content_block_stop"}


def error(status, message):
    kind = "overloaded" if status == 529 else "api" if status >= 500 else ERRORS.get(status, "invalid_request")
    return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}


stream_error = error


def listing(models, query):
    """Its pages are short whatever limit is asked for, so that a client has to turn them."""
    ids = [model["id"] for model in models]
    start = ids.index(query["after_id"]) + 1 if "after_id" in query else 0
    end = start + min(int(query.get("limit", PAGE)), PAGE)
    page = [{"type": "model", "display_name": model["id"]} | model for model in models[start:end]]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    return {"data": page, "has_more": end < len(models), "first_id": first, "last_id": last}
