"""An MCP server that starts at once and has the habits of those in the wild. Its arguments are its tools' names.

It logs to stdout, lists two tools a page, and dies of a request that it does not know. With ENDLESS set its list never
ends; with STATELESS it refuses `initialize`. A call gives back its own name and arguments.
"""

import json
import os
import sys

SCHEMA = json.loads(os.environ.get("SCHEMA", '{"type": "object"}'))
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if "STATELESS" in os.environ else {}


def answer(method, params):
    if method == "initialize" and not MODERN:
        info = {"name": "small", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "server/discover" and MODERN:
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        tools = [{"name": name, "inputSchema": SCHEMA} for name in sys.argv[1:][start : start + 2]]
        goes_on = "ENDLESS" in os.environ or sys.argv[1:][start + 2 :]
        return {"tools": tools} | ({"nextCursor": str(start + 2)} if goes_on else {})
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps([params["name"], params["arguments"]])}]}
    return None if MODERN else sys.exit(f"unknown method {method}")


print("Listening on stdio…", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        outcome = {"result": result | MODERN} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
