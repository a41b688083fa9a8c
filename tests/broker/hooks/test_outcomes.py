import pytest

from broker.hooks.outcomes import interpret
from tools.shell.process import Exit


@pytest.mark.parametrize(
    ("command", "code", "stdout", "stderr", "is_undecided"),
    [
        ("./gone.sh", 127, "", "bash: ./gone.sh: No such file or directory", True),
        ("sh gone.sh", 2, "", "sh: 0: cannot open gone.sh: No such file", True),
        ("bash here.sh", 2, "", "here.sh: line 9: syntax error: unexpected end of file", True),
        ("uv run here.sh", 2, "", "error: Request failed\n  cause: dns error", True),
        ("python3 here.sh", 1, "", "Traceback\nModuleNotFoundError: No module named 'yaml'", True),
        ("true", 0, '{"hookSpecificOutput": {"permissionDecision": "no"}}', "", True),
        ("sh here.sh", 2, "", "here.sh: a test says: No such file or directory", False),
        ("sh here.sh", 2, "", "A test says:\nModuleNotFoundError: No module named 'yaml'", False),
        ("false", 2, '{"hookSpecificOutput": {"permissionDecision": "allow"}}', "", False),
        ("true", 0, '{"decision": "block", "reason": "No"}', "", False),
    ],
)
def test_a_hook_that_never_ran_is_told_from_one_that_refuses(tmp_path, command, code, stdout, stderr, is_undecided):
    (tmp_path / "here.sh").touch()
    outcome = interpret("PreToolUse", command, tmp_path, Exit("exited", code, 0), stdout, stderr)
    assert (outcome.is_undecided, bool(outcome.refusal)) == (is_undecided, not is_undecided)
