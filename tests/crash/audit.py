"""Holds a session's final log against what its client was told and what its tools did."""

import re
from collections import Counter, defaultdict

from tests.support.git import git
from tests.support.server import Session, data_of

MESSAGES = ("prompt", "steer", "follow_up")


def audit(person, log, workspace, counts, *, can_wait=False, loses_power=False):
    """Yields violations, and adds to `counts`. If commands `can_wait` for a machine, an answer may come too late."""
    acknowledged = list(_as_they_count(person.acknowledged, log, counts)) if can_wait else person.acknowledged
    yield from _delivery(person, log)
    yield from _commands(acknowledged, log)
    yield from turns(log)
    yield from _agenda(acknowledged, person.app.get(person.session.path), log)
    marks = (workspace / "effects").read_text() + (workspace / "edits").read_text()
    yield from _effects(log, Counter(marks.split()), loses_power)
    yield from _children(person.app, person.session.id, log, counts, can_wait)
    yield from _cut_answers(person.cut_answers, log, counts)
    counts.update(_exercised(log), events=len(log), acknowledged_commands=len(person.acknowledged))


def _as_they_count(acknowledged, log, counts):
    """An answer that waited behind a message or a stop, which closed its question, is a message if it has words."""
    answered = {answer["question"] for answer in data_of("answered", log) if answer["value"] != "withdrawn"}
    for command in acknowledged:
        if command["type"] != "answer" or command["question"] in answered:
            yield command
        else:
            counts["answers_overtaken"] += 1
            yield from [command | {"type": "steer"}] * (command["value"] not in ("allow", "deny"))


def _delivery(person, log):
    if [event["seq"] for event in log] != list(range(1, len(log) + 1)):
        yield "the log has a gap"
    if person.delivered[: len(log)] != log:
        yield "the delivered events are not the stored ones, each once and in order"


def _commands(acknowledged, log):
    sent = Counter(command["id"] for command in acknowledged if command["type"] in MESSAGES)
    entered = Counter(message["message"] for message in data_of("user_message", log))
    if sent != entered:
        yield f"messages lost: {list(sent - entered)}; repeated or never acknowledged: {list(entered - sent)}"
    answers = Counter(command["question"] for command in acknowledged if command["type"] == "answer")
    if answers != Counter(answer["question"] for answer in data_of("answered", log) if answer["value"] != "withdrawn"):
        yield "the acknowledged answers are not the stored ones"


def turns(log):
    marks = [event["type"] for event in log if event["type"] in ("turn_started", "turn_ended")]
    if marks != ["turn_started", "turn_ended"] * (len(marks) // 2):
        yield "a turn has no end"
    for end in data_of("turn_ended", log):
        if end["reason"] == "error" and "three times" not in end["message"]:
            yield f"a turn failed: {end['message']}"
    results = Counter(result["call"] for result in data_of("tool_result", log))
    if results != Counter(list(calls_in(log))):
        yield "a call has no result, or more than one"


def _agenda(acknowledged, session, log):
    answers = [command for command in acknowledged if command["type"] == "answer" and "text" in command]
    reviews = [review for review in data_of("plan_reviewed", log) if review["is_edited"]]
    if [(it["text"], it["value"] == "allow") for it in answers] != [(it["text"], it["is_approved"]) for it in reviews]:
        yield "the answered plans are not the stored ones, each once and as edited"
    for index, (event, mode) in enumerate(_with_modes(log)):
        ends_planning = mode == "plan" and event["type"] == "plan_reviewed" and event["data"]["is_approved"]
        if ends_planning != (event["type"] == "plan_reviewed" and log[index + 1]["data"].get("mode") == "full"):
            yield f"the review at {event['seq']} and the mode after it disagree"
    calls, lists = calls_in(log), [each["items"] for each in data_of("todos_set", log)]
    for result in data_of("tool_result", log):
        call = calls[result["call"]]
        if call["name"] == "todo" and not result["is_error"] and lists.count(call["arguments"]["items"]) != 1:
            yield f"the checklist of {call['id']} is not stored exactly once"
    if session["todos"] != [[], *lists][-1]:
        yield "the session does not have its last checklist"


def _without_early_ends(log, counts):
    """A stop ends the wait for a child whose machine is away, with no report. That comes once the child has obeyed."""
    ends = [event for event in log if event["type"] == "child_ended"]
    first_stop = next((event["seq"] for event in log if event["type"] == "abort_requested"), len(log))
    early = {}
    for end in ends:
        if (end["data"]["reason"], end["data"]["report"]) == ("aborted", "") and end["seq"] > first_stop:
            early.setdefault(end["data"]["child"], end)
    counts["children_stopped_while_away"] += len(early)
    return [event for event in log if event not in early.values()]


def _children(app, parent, log, counts, can_wait):
    """Each call has at most one child, which got its prompt once, and whose report the model got once."""
    log = _without_early_ends(log, counts) if can_wait else log
    listed = {child["id"]: child for child in app.get("/api/sessions", parent=parent, limit=200)["sessions"]}
    starts, ends = data_of("child_started", log), data_of("child_ended", log)
    if len(listed) > sum(call["name"] == "task" for call in calls_in(log).values()):
        yield "there are more children than calls"
    if sorted(start["child"] for start in starts) != sorted(end["child"] for end in ends):
        yield "a child has no end, or more than one"
    texts = [result["text"] for result in data_of("tool_result", log)]
    told = Counter([*texts, *(report["report"] for report in data_of("child_reported", log))])
    last_request = max((event["seq"] for event in log if event["type"] == "turn_started"), default=0)
    ended_at = {event["data"]["child"]: event["seq"] for event in log if event["type"] == "child_ended"}
    for start in starts:
        child, mark = listed[start["child"]], start["prompt"].split()[1]
        own = Session(app, child["id"]).events()
        end = next(end for end in ends if end["child"] == child["id"])
        yield from (f"child {child['id']}: {each}" for each in turns(own))
        if len(data_of("user_message", own)) not in ((0, 1) if end["reason"] == "aborted" else (1,)):
            yield f"the child {child['id']} did not get its prompt exactly once"
        if end["reason"] == "done" and end["report"].count(f"answer-{mark}.") < 1:
            yield f"the report of {child['id']} lacks its answer: {end['report']!r}"
        # After a stop, a report waits for the next turn.
        if told[end["report"]] not in ((1,) if ended_at[child["id"]] < last_request else (0, 1)):
            yield f"the report of {child['id']} was told {told[end['report']]} times"
        if start["branch"] and git(child["workspace"], "branch", "--show-current") != start["branch"]:
            yield f"the worktree of {child['id']} is not on its branch"
        counts.update(["children", *["worktrees"] * bool(start["branch"])])
    charges = [*data_of("assistant_message", log), *data_of("consulted", log)]
    of_children = sum(child["spending"]["requests"] for child in listed.values())
    if app.get(f"/api/sessions/{parent}")["spending"]["requests"] != len(charges) + of_children:
        yield "the children's requests are not counted exactly once"


def _with_modes(log):
    mode = None
    for event in log:
        if event["type"] in ("session_created", "configured"):
            mode = event["data"]["mode"] or mode
        yield event, mode


def _modes_during(log):
    """The modes that each call and its job have seen, from the start to the end."""
    seen, running = defaultdict(set), Counter()
    for event, mode in _with_modes(log):
        if step := {"tool_started": 1, "job_started": 1, "tool_result": -1, "job_ended": -1}.get(event["type"]):
            running[event["data"].get("call") or event["data"]["job"]] += step
        running = +running
        for call in running:
            seen[call].add(mode)
    return seen


def _effects(log, done, loses_power):
    yield from (f"the effect {mark} happened {times} times" for mark, times in done.items() if times > 1)
    calls, started = calls_in(log), {start["call"] for start in data_of("tool_started", log)}
    modes = _modes_during(log)
    jobs = {end["job"]: end for end in data_of("job_ended", log)}
    for result in data_of("tool_result", log):
        call, outcome = calls[result["call"]], result["details"].get("outcome")
        if call["name"] not in ("bash", "edit"):
            continue
        mark = re.search(r"m\d+", str(call["arguments"]))[0]
        if call["id"] not in started:
            if done[mark]:
                yield f"the effect {mark} happened before its tool_started"
        elif "plan" in modes[call["id"]]:
            if done[mark] and modes[call["id"]] == {"plan"}:
                yield f"the effect {mark} happened before a plan was approved"
        elif call["name"] == "edit":
            if not (result["is_error"] or done[mark]):
                yield f"the edit {mark} was reported and not made"
        elif outcome != "aborted":
            text, outcome = (
                (job["output"], job["outcome"]) if (job := jobs.get(call["id"])) else (result["text"], outcome)
            )
            if loses_power and outcome == "ended by a reboot":
                continue
            if not (done[mark] and outcome == "exit 3" and text.startswith(f"begin-{mark}\nend-{mark}")):
                yield f"the command {mark} lost output or its status: {outcome}, {text!r}"


def _cut_answers(cut_answers, log, counts):
    """Also measures the longest stretch of streaming that a client saw and the log lost."""
    for seq, pieces in cut_answers:
        following = next(event for event in log[seq:] if event["type"] in ("assistant_message", "recovered"))
        kept = "".join(block["text"] for block in following["data"].get("blocks", ()) if block["type"] == "text")
        seen = "".join(text for _, text in pieces)
        if not (seen.startswith(kept) or kept.startswith(seen)):
            yield f"the answer after {seq} is not what was streamed"
        length = 0
        lost = [moment for moment, text in pieces if (length := length + len(text)) > len(kept)]
        counts["answers_cut"] += 1
        counts["most_seconds_of_text_lost"] = max(
            counts["most_seconds_of_text_lost"], lost[-1] - lost[0] if lost else 0
        )


def _exercised(log):
    calls, running, counts = calls_in(log), set(), Counter()
    for event in log:
        type, data = event["type"], event["data"]
        if type == "tool_started":
            running.add(data["call"])
        elif type == "tool_result":
            running.discard(data["call"])
        elif type == "recovered":
            counts.update(["turns_recovered", *(f"{calls[call]['name']}_calls_recovered" for call in running)])
        elif type == "turn_ended":
            counts[f"turns_{data['reason']}"] += 1
        elif type in ("job_ended", "compacted", "answered", "message_queued", "plan_reviewed", "todos_set"):
            counts[type] += 1
    return counts


def calls_in(log):
    blocks = [block for message in data_of("assistant_message", log) for block in message["blocks"]]
    return {block["id"]: block for block in blocks if block["type"] == "tool_call"}
