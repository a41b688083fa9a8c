"""Writes session files in Pi's format."""

import base64
import io
import json

from PIL import Image

WHEN = "2025-03-01T10:00:00.000Z"


def png(colour="teal", size=(120, 60), format="PNG"):
    Image.new("RGB", size, colour).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def text(words):
    return {"type": "text", "text": words}


def image(data, media_type="image/png"):
    return {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": media_type}


def call(id, name, **arguments):
    return {"type": "toolCall", "id": id, "name": name, "arguments": arguments}


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


class PiSession:
    """Each method adds an entry, under the last one unless given a `parentId`, and returns its id."""

    def __init__(self, cwd, version=3, provider="openai-completions", model="m"):
        self.version, self.model = version, {"provider": provider, "model": model}
        header = {"type": "session", "id": "0d6f", "timestamp": WHEN, "cwd": str(cwd)}
        self.entries = [header | ({"version": version} if version != 1 else {})]

    def add(self, type, **fields):
        id, parent = f"e{len(self.entries)}", f"e{len(self.entries) - 1}" if self.entries[1:] else None
        place = {"id": id, "parentId": parent} if self.version != 1 else {}
        self.entries.append({"type": type, **place, "timestamp": WHEN, **fields})
        return id

    def message(self, role, **fields):
        return self.add("message", message={"role": role, **fields})

    def user(self, content, **fields):
        return self.add("message", message={"role": "user", "content": content}, **fields)

    def answer(self, *content, **fields):
        stop = "toolUse" if any(part.get("type") == "toolCall" for part in content) else "stop"
        usage = {"input": 100, "output": 10, "cacheRead": 5, "cacheWrite": 0, "cost": {"total": 2.5}}
        return self.message("assistant", content=content, **{**self.model, "usage": usage, "stopReason": stop} | fields)

    def result(self, id, name, *content, **fields):
        return self.message("toolResult", toolCallId=id, toolName=name, content=content, **fields)

    def __bytes__(self):
        return lines(self.entries)


def worked(cwd, version=3, **options):
    """A short session with a little of everything."""
    pi = PiSession(cwd, version, **options)
    pi.add("thinking_level_change", thinkingLevel="high")
    pi.user([text("Why is the <b>kettle</b> cold?"), image(png())])
    thought = {"type": "thinking", "thinking": "Perhaps the fuse.", "thinkingSignature": "stale"}
    pi.answer(thought, text("Looking."), call("functions.bash:0", "bash", command="cat fuse.log"))
    pi.result("functions.bash:0", "bash", text("fuse: \x1b[31mblown\x1b[0m"), durationMs=1200)
    pi.answer(call("functions.bash:0", "edit", path="fuse.cfg", edits=[{"oldText": "3", "newText": "13"}]))
    patch = "--- fuse.cfg\n+++ fuse.cfg\n@@ -1 +1 @@\n-amps = 3\n+amps = 13\n"
    pi.result("functions.bash:0", "edit", text("Replaced."), details={"patch": patch})
    pi.answer(text("The fuse was **too small**:\n\n```ini\namps = 13\n```"))
    pi.message("bashExecution", command="date +%Y", output="2025\n", exitCode=0)
    pi.message("hookMessage" if version == 2 else "custom", customType="notes", content="Descale it monthly.")
    pi.add("session_info", name="Cold kettle")
    return pi
