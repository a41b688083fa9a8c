"""The readers of text that people, models and other programs write, each with a good sample and its kinds of refusal.

A reader gets the text and an empty folder. It runs no command that the text names, and contacts no address.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from broker.agent import text_calls
from broker.errors import RequestError
from broker.hooks import definitions, outcomes
from broker.models import refusals
from broker.models.adapters.retry_after import retry_after
from broker.models.adapters.think_tags import ThinkTagSplitter, split_thinking
from broker.permissions import commands, prohibitions, scripts
from broker.purge.text import PurgedText
from broker.setup import imports
from broker.setup.rules import RuleScope
from broker.shared_files import merging
from broker.sharing.keys import KeyMasker
from broker.triggers.schedules import timing
from broker.triggers.webhooks.payloads import PAYLOAD_CHARACTERS, Payload
from broker.triggers.webhooks.signatures import SignatureError, SignedHeaders, new_secret
from broker.workspaces import clone
from server.preview.addresses import PreviewAddresses
from server.preview.rewriting import Rewriter
from tools.agents.kinds import parse_kind
from tools.common import hosts, json_edit, json_file, shell_runs
from tools.common.masking import Masker
from tools.errors import ToolError
from tools.extensions.mcp import config, target
from tools.files import prefilter
from tools.memory import notes
from tools.shell import hints, looking
from tools.shell.bash import bash
from tools.shell.process import Exit
from tools.skills import commands as command_files
from tools.skills.call_patterns import CallPattern
from tools.terminal.keys import parse_keys

SECRET = "s3cret/of+the tea"
MASKER = Masker({"TEA": SECRET})
NOTES = "# Notes\n\n- Takes tea\n- No milk\n"


@dataclass(frozen=True)
class Reader:
    read: object
    sample: str
    refusals: tuple
    longest: int
    """The most characters that reach it."""


READERS = {}


def reads(sample, *refusals, longest=10**6):
    def add(read):
        READERS[read.__name__] = Reader(read, sample, refusals, longest)

    return add


@reads('cd src && git log -n 3 --format=\'%h "a"\' 2>&1 | grep -v "x\\"" *.{py,js} ; sed -n 1,5p a\\ b\nfind . -name x')
def command_for_a_rule(text, folder):
    looking.only_looks(text)
    commands.is_covered([CallPattern.parse("Bash(git log:*)")], "bash", text, folder)
    commands.rules_to_offer("bash", text, folder)


@reads("A=1 sudo git -C a push; for f in $(ls `pwd`); do bash -c 'cat <in >>\"$f\"' & done <<EOF\n${x:-$((1))}\nEOF\n")
def command_for_a_prohibition(text, folder):
    shell_runs.may_run(text, "git push:*")
    hints.wanted_a_terminal(text, text, has_failed=True)


@reads('cd a && uv run "$CLAUDE_PROJECT_DIR"/.claude/check.py -x ${PWD:-.}/b.sh | make; . ./c.sh', longest=20_000)
def command_of_a_hook(text, folder):
    scripts.named_in(text)


@reads("#!/bin/sh\n# A note\n. ./b.sh\nsource lib/c.sh\nfrom .d import e\nrequire('./f.js')\n")
def script_of_a_hook(text, folder):
    (folder / "a.sh").write_text(text)
    assert "a.sh" in scripts.with_neighbours(folder, [folder / "a.sh"], Path)


@reads(
    "Read(./a/**/[a-c]*.{env,pem})\nBash(git push:*)\nEdit(//etc/**)\nWebFetch(domain:*.a.test)\nmcp__a__*", ToolError
)
def deny_rules(text, folder):
    (path := folder / "settings.json").write_text(json.dumps({"permissions": {"deny": text.split("\n")}}))
    rules = prohibitions.Prohibitions([prohibitions._read.__wrapped__(path, None)], folder, [folder])
    list(rules.items())
    rules.check_call(bash, {"command": "cat a/b/d.txt | tee c; git pull"})


@reads("cat a/*.txt ~/b <c | tee d/../e >f; grep x 'g h'", ToolError)
def command_under_deny_rules(text, folder):
    (path := folder / "settings.json").write_text('{"permissions": {"deny": ["Read(.env)", "Edit(a/**/b)"]}}')
    rules = prohibitions.Prohibitions([prohibitions._read.__wrapped__(path, None)], folder, [folder])
    rules.check_call(bash, {"command": text})


@reads('---\npaths:\n  - **/*.{ts,tsx}, lib/a\n  - "!src/[a-c]*"\ndescription: A\n---\nBe brief.\n', longest=40_000)
def rule_file(text, folder):
    RuleScope.parse(text).matches(("src", "a", "b.ts"))


@reads(
    "---\nname: taster\ndescription: Tastes: tea.\ntools: Read, Bash(git log:*), mcp__a__b\ndisallowedTools: [Write]\n"
    "model: inherit\nmaxTurns: 5\nisolation: worktree\npermissionMode: plan\n"
    "hooks:\n  Stop:\n    - hooks: [{command: a}]\n---\nTaste it.\n"
)
def agent_file(text, folder):
    kind = parse_kind(text.encode(), "user", folder / "taster.md")
    assert kind.error or kind.name


@reads(
    "---\ndescription: Stock\nargument-hint: [a] [b]\nallowed-tools: Bash(ls:*)\n---\n"
    "# Have !`ls $1 '$ARGUMENTS' \"$2\"` for $ARGUMENTS[0]\n```!\nawk '{print $1}'\n```\n~~~\n!`no`\n~~~\n"
)
def command_file(text, folder):
    body, words = command_files.parse_command(text, "stock").body, {"$1": "a", "$2": "b'"}
    command_files.filled_in(body, "a b'", words)
    for line in command_files.shell_lines(body)[: command_files.MAX_SHELL_LINES]:
        command_files.with_arguments(line, "a b'", words)


@reads('See @docs/a.md, (@~/b\\ c.txt) @"d e.md" `@no` <!-- @no -->\n```\n@no\n```\n[@f.md](g)', longest=40_000)
def instruction_imports(text, folder):
    for mention in imports.mentions(text):
        imports.names_a_file(mention)


HOOK = {"type": "command", "command": "a", "args": ["b c"], "if": "Bash(git *)", "timeout": 5, "async": True}


@reads(json.dumps({"hooks": {"PreToolUse": [{"matcher": "Edit|mcp__.*", "hooks": [HOOK]}], "Stop": []}}), ValueError)
def hook_settings(text, folder):
    for hook in definitions.parse(json_file.parse(text.encode()), is_personal=True):
        assert hook.id and hook.when is not None and hook.label is not None
        if not hook.unused:
            hook.first_match(["Edit", "mcp__a__b"])


DECISION = {"permissionDecision": "ask", "updatedInput": {"command": "a"}, "additionalContext": "b"}


@reads(json.dumps({"continue": False, "stopReason": "a", "decision": "block", "hookSpecificOutput": DECISION}))
def hook_output(text, folder):
    outcomes.interpret("PreToolUse", "./a.sh", folder, Exit("exited", 0, 1), text, "")


@reads("error: Failed\n  Caused by: a\nsh: 1: ./a.sh: not found\nError: Cannot find module 'b'\n")
def hook_complaint(text, folder):
    for code in (1, 2):
        outcomes.interpret("Stop", "uv run ./a.py", folder, Exit("exited", code, 1), text, text)


MCP_FILE = """{ // Servers
  "mcpServers": {
    "a": {"command": "run ${PWD:-.}/a.py", "args": ["x",], "env": {"A": "${B:-c}"}}, /* next */
    "b": {"type": "http", "url": "http://localhost:1/mcp", "oauth": {"clientId": "c", "callbackPort": 1}},
  },
}
"""


@reads(MCP_FILE, longest=200_000)
def mcp_file(text, folder):
    try:
        content = json_file.parse(text.encode())
    except ValueError:
        return
    with suppress(ValueError):
        config.parse(content, config.PROJECT_FILE)
    target.VARIABLE_OR_BARE.findall(text.rstrip().removesuffix("}"))
    servers = content.get("mcpServers") if isinstance(content.get("mcpServers"), dict) else None
    for name, value in (("a", None), ("b", {"url": "é"}), ("c", {"args": ["x"]})):
        edited = json_file.parse(json_edit.put(text.removeprefix("\ufeff"), ("mcpServers", name), value).encode())
        expected = {key: it for key, it in (servers or {}).items() if key != name} | ({name: value} if value else {})
        assert json.dumps(edited, sort_keys=True) == json.dumps(
            content | ({"mcpServers": expected} if value or servers else {}), sort_keys=True
        )


def _use(when):
    due = list(islice(when.after(now := timing.now()), 3))
    assert due == sorted(set(due)) and when.words
    if first := when.first(now):
        when.show(first)
        when.latest(first, max(first, now))


@reads("*/15 8-17,20 1,L jan-jun MON-5", RequestError, longest=200)
def cron(text, folder):
    _use(timing.Timing.parse(text, None, "Europe/Zurich"))


@reads("2031-03-30T02:30:00.5+01:00", RequestError, longest=200)
def moment(text, folder):
    _use(timing.Timing.parse(None, text, "Pacific/Auckland"))


@reads("+1d2h30m", RequestError, longest=200)
def delay(text, folder):
    _use(timing.Timing.parse(None, text, "UTC"))


@reads("America/New_York", RequestError, longest=200)
def time_zone(text, folder):
    _use(timing.Timing.parse("@daily", None, text))


@reads(f"id 1\nNOW\nv1,{'A' * 43}= v2,b\nsha256={'a' * 63}", SignatureError, longest=256_000)
def webhook_signature(text, folder):
    names = ("webhook-id", "webhook-timestamp", "webhook-signature", "x-hub-signature-256")
    values = text.replace("NOW", str(int(timing.now().timestamp()))).encode().decode("latin-1").split("\n")
    SignedHeaders.of(dict(zip(names, values, strict=False))).verify(new_secret(), b"{}")
    raise AssertionError("It was taken for signed.")


@reads(json.dumps({"action": "opened", "issue": {"events_url": "a", "labels": [1.5, SECRET], "body": "b\u0000"}}))
def webhook_payload(text, folder):
    for body in (text.encode(), b"payload=" + text.encode()):
        payload = Payload.read(SignedHeaders("1", "issues", None, ()), body, MASKER)
        assert payload.is_among(["issues"]) and len(payload.text) < PAYLOAD_CHARACTERS + 100
        assert SECRET not in payload.after("Look").encode().decode()


@reads(f"a {SECRET} czNjcmV0L29mK3RoZSB0ZWE= s3cret%2Fof%2Bthe%20tea {SECRET[:10]}… …{SECRET[-9:]} [secret:TEA]")
def masking(text, folder):
    assert SECRET not in MASKER.mask(text) and SECRET not in PurgedText(SECRET).mask(text)
    data, stream = text.encode(), MASKER.stream()
    pieces = [stream.feed(data[at : at + 7]) for at in range(0, len(data), 7)]
    assert b"".join(pieces) + stream.finish() == (whole := MASKER.stream()).feed(data) + whole.finish()


@reads(
    f"sk-ant-{'a1' * 12} eyJ{'a' * 9}.eyJ{'b' * 9}.{'c' * 9} SG.{'d' * 20}.{'e' * 30} password = 'a.b_c1.d2x9' "
    f"http://a:bcde@f Bearer {'g' * 16} \x1b[1m-----BEGIN PRIVATE KEY-----\n{'H' * 24}\n-----END PRIVATE KEY-----"
)
def keys_for_a_guest(text, folder):
    KeyMasker(MASKER, ()).mask(text)


@reads("https://*.Push.example.test:8443/a?b#c", longest=2000)
def host_of_a_secret_or_a_push(text, folder):
    hosts.admit(filter(None, [hosts.normalized(text), "*.example.test"]), text)


@reads("https://me:pw@git.example.test:22/a/b.git", RequestError, longest=2000)
def clone_address(text, folder):
    clone.checked_address(text)


@reads("http://localhost:5173/a?b=c; Domain=localhost; Path=/; frame-ancestors 'self', script-src a", longest=64_000)
def preview_headers(text, folder):
    rewriter = Rewriter(5173, "http://moorage-5173.localhost:3001", "http://localhost:3001")
    names = ("location", "set-cookie", "content-security-policy", "origin", "referer", "cookie", "connection")
    headers = [(name, text.encode().decode("latin-1")) for name in names]
    rewriter.request_headers(headers)
    rewriter.response_headers(headers)
    PreviewAddresses("https://{port}.example.test", on_loopback=True).match(text)


@reads('<think>a</think> `b`\n```json\n{"name": "read", "arguments": {}}\n```\n<tool_call>read</tool_call>')
def answer_text(text, folder):
    text_calls.holds_a_call(text, ["read"])
    split_thinking(text)
    splitter = ThinkTagSplitter()
    for at in range(0, len(text), 50):
        splitter.feed(text[at : at + 50])


@reads(
    '{"error": {"message": "Try again in 1m2.5s. The maximum context length is 8,192 tokens; max_tokens must be at '
    'most 4096. Unknown parameter: \'a\'", "resets_at": 1900000000, "retryDelay": "3s"}}',
    longest=64_000,
)
def provider_refusal(text, folder):
    refusals.read_refusal(text)
    retry_after({}, text)


@reads("Wed, 21 Oct 2037 07:28:00 GMT", longest=64_000)
def retry_header(text, folder):
    for name in ("retry-after", "retry-after-ms", "x-ratelimit-reset", "x-ratelimit-reset-tokens"):
        retry_after({name: text}, "")


@reads(NOTES + "- Likes it\n  hot\n", ToolError, longest=500_000)
def memory_file(text, folder):
    notes.merge(NOTES, text, NOTES + "- Two sugars\n")
    merging.merge_text(NOTES.encode(), text.encode(), b"# Tea\n" + NOTES.encode())
    if change := notes.adding(text, "Green"):
        change.apply(text)
    notes.replacing(text, "No milk", "Milk")


@reads("ctrl+c Enter alt+shift+Left F5 ctrl++", ToolError, longest=30_000)
def terminal_keys(text, folder):
    parse_keys(text)


@reads(r"(?i)^(?:def|class)\s+[a-z_]{2,}\b(?=\()|a.*?b$", longest=2000)
def search_pattern(text, folder):
    prefilter.prefilters(text)
    prefilter.required_text(text)
