"""OpenAI Responses, used without storage."""

import json

from tests.support.provider import chat
from tests.support.provider.replies import Call, CutOff, Say, Think
from tests.support.provider.rules import Pairing, check_data_url, check_tools, new_id, only, require, signature

BASE, WRONG_KEY = chat.BASE, chat.WRONG_KEY
OVERFLOW = "Your input exceeds the context window of this model. Please adjust your input and try again."
key_in, error = chat.key_in, chat.error

PARAMETERS = """model input instructions stream store tools tool_choice max_output_tokens include reasoning
    prompt_cache_key temperature top_p"""
FIELDS = {
    "message": "type role content id status phase",
    "reasoning": "type id summary content encrypted_content",
    "function_call": "type id call_id name arguments status",
    "function_call_output": "type call_id output",
}


def check(request, dialect):
    body, items = request.body, request.body["input"]
    only(body, f"{PARAMETERS} {dialect}", "request")
    require(body.get("store") is False, "this organisation doesn't allow responses to be stored")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    require(body.get("reasoning", {}).get("effort") in chat.EFFORTS, "reasoning.effort is not a known effort")
    check_tools([(tool["name"], tool["parameters"]) for tool in body.get("tools", [])])
    require(not _is_output(items[-1]), "the input must not end with the model's own output")
    ids = [item["id"] for item in items if "id" in item]
    require(len(ids) == len(set(ids)), "duplicate item ids")
    pairing = Pairing(r".{1,64}")
    for number, item in enumerate(items):
        only(item, FIELDS[item["type"]], f"a {item['type']} item")
        if item["type"] == "reasoning":
            require(item.get("encrypted_content"), f"item {item['id']} not found: items are not persisted")
            verified = item["encrypted_content"] == _sealed(request, item)
            require(verified, f"The encrypted content for item {item['id']} could not be verified.")
            require(isinstance(item["summary"], list), "a reasoning item has no summary")
            require(_is_output(items[number + 1]), f"{item['id']} was provided without its required following item")
        elif needed := item.get("id", "").partition("_after_")[2]:
            require(needed in ids[: ids.index(item["id"])], f"{item['id']} was provided without its reasoning item")
        if item["type"] == "function_call":
            pairing.call(item["call_id"], item["name"])
            require(isinstance(json.loads(item["arguments"]), dict), "arguments are not a JSON object")
        elif item["type"] == "function_call_output":
            pairing.result(item["call_id"])
            _check_content(item["output"], "input_text")
        elif item["type"] == "message":
            _check_content(item["content"], "output_text" if _is_output(item) else "input_text")
            if not _is_output(item):
                pairing.settled()
    pairing.settled()


def _sealed(request, item):
    """It opens only for the account that it was made for."""
    return signature(key_in(request.headers), request.model, item["id"])


def _is_output(item):
    return item["type"] in ("reasoning", "function_call") or item.get("role") == "assistant"


def _check_content(content, text_type):
    require(content, "content is empty")
    for part in content if isinstance(content, list) else ():
        if part["type"] == "input_image":
            check_data_url(part["image_url"])
        else:
            require(part["type"] == text_type and part["text"], f"a part is empty, or not {text_type}")


def stream(request, parts, usage):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    output, after, status = [], "", "completed"
    for part in parts:
        if isinstance(part, CutOff):
            status = "incomplete"
            continue
        if not isinstance(part, Say | Call):
            yield part
            continue
        item, done, delta = _item(request, part, after)
        after = f"_after_{item['id']}" if isinstance(part, Think) else after
        place = {"output_index": len(output), "item_id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": len(output), "item": item}
        yield from ({"type": f"response.{delta}.delta", **place, "delta": piece} for piece in part.pieces())
        yield {"type": "response.output_item.done", "output_index": len(output), "item": item | done}
        output.append(item | done)
    counts = {"input_tokens": usage.input + usage.cache_read, "output_tokens": usage.output}
    counts |= {"total_tokens": usage.total, "input_tokens_details": {"cached_tokens": usage.cache_read}}
    details = {"reason": "max_output_tokens"} if status == "incomplete" else None
    response = {"status": status, "incomplete_details": details, "error": None, "output": output, "usage": counts}
    yield {"type": f"response.{status}", "response": response}


def _item(request, part, after):
    """The item as it begins, what it has gained when it is done, and the name of its deltas."""
    if isinstance(part, Think):
        item = {"type": "reasoning", "id": new_id("rs_"), "summary": []}
        done = {"summary": [{"type": "summary_text", "text": part.whole}]}
        if "reasoning.encrypted_content" in request.body.get("include", []):
            item["encrypted_content"] = "unfinished"
            done["encrypted_content"] = _sealed(request, item)
        return item, done, "reasoning_summary_text"
    if isinstance(part, Call):
        item = {"type": "function_call", "id": new_id("fc_") + after, "call_id": new_id("call_"), "name": part.tool}
        return item | {"arguments": ""}, {"arguments": part.whole, "status": "completed"}, "function_call_arguments"
    item = {"type": "message", "id": new_id("msg_") + after, "role": "assistant", "content": []}
    done = {"content": [{"type": "output_text", "text": part.whole, "annotations": []}], "phase": "final_answer"}
    return item, done, "output_text"


def stream_error(status, message):
    code = "server_error" if status >= 500 else "rate_limit_exceeded" if status == 429 else "invalid_prompt"
    return {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": message}}}
