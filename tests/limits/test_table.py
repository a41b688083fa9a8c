import re
from pathlib import Path

from broker.agent import jobs
from broker.log import feed
from broker.models.adapters import answer
from broker.protocol import commands
from broker.sessions import decisions
from broker.sessions.transfer import copy, importer, lines
from server import serve
from server.files import uploads
from server.middleware import limits
from server.startup import transport
from tools.common import json_text, text
from tools.shell import output_writer

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "limits.md").read_text()
UNITS = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "": 1}


def test_the_table_says_what_the_code_does():
    rows = re.findall(r"^\| (.+?) \| (\d.*?) \| .+ \|$", PAGE, re.MULTILINE)
    stated = {
        what: [int(number.replace(",", "")) * UNITS[unit] for number, unit in re.findall(r"([\d,]+) ?([KMG]B)?", limit)]
        for what, limit in rows
    }
    assert stated == {
        "A message's text": [commands.MAX_TEXT_BYTES],
        "A message's attachments": [commands.MAX_ATTACHMENTS],
        "Waiting messages of a session": [decisions.MAX_WAITING_MESSAGES],
        "Running jobs of a session": [jobs.MAX_RUNNING_JOBS],
        "A request's address and headers": [transport.MAX_HEAD_BYTES],
        "A request's body": [limits.MAX_BODY_BYTES],
        "A request's body, without credentials": [limits.MAX_UNAUTHENTICATED_BODY_BYTES],
        "A frame, on either socket": [limits.MAX_BODY_BYTES],
        "JSON in a body, a frame or a tool's arguments": [text.MAX_JSON_DEPTH, json_text.MAX_VALUES],
        "JSON in a file or from a provider": [json_text.MAX_DOCUMENT_DEPTH, json_text.MAX_DOCUMENT_VALUES],
        "An upload": [uploads.MAX_UPLOAD_BYTES],
        "An import": [lines.MAX_IMPORT_BYTES, lines.MAX_LINES],
        "A line of an import": [lines.MAX_LINE_BYTES],
        "An imported event": [importer.MAX_EVENT_CHARACTERS, copy.MAX_CALLS],
        "A model's answer": [answer.MAX_CHARACTERS, answer.MAX_PARTS],
        "A command's output on disk": [output_writer.OUTPUT_LIMIT],
        "Open sockets": [limits.MAX_SOCKETS],
        "Open live views, besides those": [limits.MAX_LIVE_VIEWS],
        "What a socket may fall behind": [feed.BACKLOG_EVENTS, feed.BACKLOG_CHARACTERS],
    }
    assert (
        f"first {output_writer.KEPT_START // 10**6} MB and at least the last {output_writer.KEPT_END // 10**6} MB"
        in PAGE
    )
    assert f"open files to {serve.OPEN_FILES:,}" in PAGE
