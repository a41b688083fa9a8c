from pathlib import Path

import pytest

from broker.permissions import scripts


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ('"$CLAUDE_PROJECT_DIR"/.claude/hooks/a.sh --fix src/b.js', [".claude/hooks/a.sh"]),
        ("uv run --quiet ${CLAUDE_PROJECT_DIR:-.}/a.py > logs/out.js 2>&1", ["a.py"]),
        ("cd tools && A=1 ./check; npx tsx 'b c.ts'", ["tools/check", "tools/b c.ts"]),
        ("bash -lc 'source x/env.sh\nif ./y; then :; fi'", ["x/env.sh", "y"]),
        ('node "$(git rev-parse --show-toplevel)/a.mjs"', ["a.mjs"]),
        ("eslint src/index.js | tee a/b", []),
        ("echo 'unclosed", []),
    ],
)
def test_only_what_a_command_starts_is_a_script(command, named):
    assert scripts.named_in(command) == named


def test_trust_covers_what_scripts_load_but_not_their_data(tmp_path):
    workspace = tmp_path / "workspace"
    files = {
        "bin/a.py": "import helper\nprint('other')",
        "bin/helper.py": "",
        "bin/other.py": "",
        ".claude/hooks/lib/b.sh": "",
        ".claude/hooks/log.json": "",
        "package.json": '{"version": "1", "scripts": {"lint": "eslint"}}',
        "../private": "key",
    }
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    (workspace / "link.sh").symlink_to("../private")
    found = scripts.contents(workspace, ["python bin/a.py", "npm run lint", "sh link.sh gone.sh"], Path.resolve)
    assert set(found) == {"bin/a.py", "bin/helper.py", ".claude/hooks/lib/b.sh", "package.json", "link.sh"}
    assert b"eslint" in found["package.json"] and b"version" not in found["package.json"]
    assert found["link.sh"].startswith(b"[A link to")
