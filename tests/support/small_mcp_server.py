"""An MCP server that starts at once and has the habits of those in the wild. Its arguments are its tools' names.

It logs to stdout, lists two tools a page, and dies of a request that it does not know. With ENDLESS set its list never
ends; with STATELESS it refuses `initialize`. A call gives back its own name and arguments, after what
`misbehave` does for that name.
"""

import json
import os
import sys
import time

SCHEMA = json.loads(os.environ.get("SCHEMA", '{"type": "object"}'))
INSTRUCTIONS = {"instructions": os.environ["INSTRUCTIONS"]} if "INSTRUCTIONS" in os.environ else {}
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if "STATELESS" in os.environ else {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def misbehave(name, params):
    def report(message):
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": 0, "message": message}
        send(method="notifications/progress", params=progress)

    if name == "crash":
        with open("runs", "a") as file:
            print("ran", file=file)
        sys.exit(f"the hull gave way at {os.environ['KEY']}")
    if name == "linger":
        for step in params["arguments"]["files"]:
            report(f"{os.getpid()} waits for {step}")
            while not os.path.exists(step):
                time.sleep(0.01)


def answer(method, params):
    if method == "initialize" and not MODERN:
        info = {"name": "small", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": info} | INSTRUCTIONS
    if method == "server/discover" and MODERN:
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        tools = [{"name": name, "inputSchema": SCHEMA} for name in sys.argv[1:][start : start + 2]]
        goes_on = "ENDLESS" in os.environ or sys.argv[1:][start + 2 :]
        return {"tools": tools} | ({"nextCursor": str(start + 2)} if goes_on else {})
    if method == "tools/call":
        misbehave(params["name"], params)
        return {"content": [{"type": "text", "text": json.dumps([params["name"], params["arguments"]])}]}
    return None if MODERN else sys.exit(f"unknown method {method}")


print("Listening on stdio…", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        outcome = {"result": result | MODERN} if result else {"error": {"code": -32601, "message": "Method not found"}}
        send(id=request["id"], **outcome)
