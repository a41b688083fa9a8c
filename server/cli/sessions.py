"""Implements `moorage sessions`: it lists, shows, follows and stops a server's sessions."""

import asyncio
import io
import json
import sys
import time
from contextlib import aclosing, closing
from datetime import datetime
from urllib.parse import urlencode

from broker.errors import RequestError
from server.cli.backend import ServerBackend, session_path
from server.cli.client import Json, ServerAddress
from server.cli.outcome import Outcome
from server.cli.printer import CONTROLS, Printer
from server.cli.questions import OpenQuestions, QuestionPrompt
from server.cli.turn import NEWS_OF_QUESTIONS, STOP_SECONDS
from tools.common.text import one_line

POLL_SECONDS = 0.1


def list_sessions(server: ServerAddress, *, limit: int, archived: bool, as_json: bool) -> None:
    sessions: list[Json] = []
    cursor: str | None = ""
    while cursor is not None and len(sessions) < limit:
        query = urlencode({"limit": limit - len(sessions), "archived": archived, "cursor": cursor})
        page = server.call("GET", f"/api/sessions?{query}")
        sessions, cursor = sessions + page["sessions"], page["next"]
    for session in sessions:
        print(json.dumps(session) if as_json else _row(session))
    if not sessions:
        print("There are no sessions.", file=sys.stderr)


def show(server: ServerAddress, id: str, *, as_json: bool) -> None:
    """Prints the conversation as Markdown, or the session's summary as JSON."""
    if as_json:
        print(json.dumps(server.call("GET", session_path(id))))
        return
    markdown = io.BytesIO()
    server.download(f"{session_path(id)}/export?format=markdown&plain=true", markdown)
    print(CONTROLS.sub("", markdown.getvalue().decode()), end="")


async def follow(server: ServerAddress, id: str, *, as_json: bool) -> Outcome:
    """Prints what a session does until it is idle, and returns how its last turn ended. Leaving stops nothing."""
    backend, printer = ServerBackend(server), Printer("json" if as_json else "text")
    await backend.session(id)
    questions, last = OpenQuestions(backend, id), 0
    with closing(QuestionPrompt(backend, id, printer)) as prompt:
        async with aclosing(backend.channel(id, printer.note).frames()) as frames:
            async for frame in frames:
                printer.show(frame)
                questions.take(frame)
                if frame["type"] in NEWS_OF_QUESTIONS:
                    await questions.fetch(with_own=frame["type"] == "synced")
                prompt.show(questions.all)
                if frame["type"] == "turn_ended" and frame["data"]["message"]:
                    printer.note(frame["data"]["message"])
                last = frame.get("seq", last)
                if _says_idle(frame, id):
                    break
    if not last:
        printer.note("The session is idle. `moorage sessions show` prints what it has done.")
    return Outcome[((await backend.session(id))["outcome"] or "done").upper()]


def stop(server: ServerAddress, id: str) -> None:
    """Stops a session's turn and its sub-agents, and waits until they have stopped."""
    if server.call("GET", session_path(id))["status"] == "idle":
        print("The session was idle.", file=sys.stderr)
        return
    asyncio.run(ServerBackend(server).command(id, "abort"))
    deadline = time.monotonic() + STOP_SECONDS
    while server.call("GET", session_path(id))["status"] != "idle":
        if time.monotonic() > deadline:
            raise RequestError("not_stopped", "The session was told to stop, and has not stopped yet.")
        time.sleep(POLL_SECONDS)


def _says_idle(frame: Json, id: str) -> bool:
    data = frame["data"]
    if frame["type"] == "sessions_changed":
        return any((each["id"], each["status"]) == (id, "idle") for each in data["sessions"])
    return bool(frame["type"] == "synced" and data["status"] == "idle")


def _row(session: Json) -> str:
    state = session["outcome"] or "idle" if session["status"] == "idle" else session["status"]
    active = datetime.fromisoformat(session["active_at"]).astimezone()
    spending = session["spending"]
    cost = "unknown" if spending.get("unpriced") and not spending["cost"] else f"${spending['cost']:.2f}"
    title = one_line(CONTROLS.sub("", session["title"]), 80)
    return f"{session['id']}  {state:<7}  {active:%Y-%m-%d %H:%M}  {cost:>7}  {title}"
