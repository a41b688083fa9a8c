import pytest

SETTINGS = """// Mine
{"hooks": {
  "PreToolUse": [
    {"matcher": "Bash", "hooks": [{"type": "command", "command": "node", "args": ["${CLAUDE_PROJECT_DIR}/é a.js"],},]},
    {"matcher": "(", "hooks": [{"command": "a"}]},
    {"matcher": "NotebookEdit", "hooks": [{"command": "a"}]},
    {"hooks": [{"type": "prompt", "prompt": "Is it safe?"}, {"command": "a", "timeout": "soon"}]},
    {"command": "a"}
  ],
  "SessionStart": [{"matcher": "resume", "hooks": [{"command": "a"}]}],
}}
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_each_hook_that_never_fires_is_listed_with_the_reason(harness, chat, encoding):
    (harness.home / "hooks.json").write_text(SETTINGS, encoding, newline="\r\n")
    first, *unused = await harness.broker._services.hooks.setup_items(await chat.state())
    assert first.is_used and first.name == """PreToolUse for Bash: node ''"$CLAUDE_PROJECT_DIR"'/é a.js'"""
    reasons = ["matcher is wrong", "No tool matches", "is prompt", "timeout should be", "the form", "only with startup"]
    assert all(reason in item.note and not item.is_used for reason, item in zip(reasons, unused, strict=True))
