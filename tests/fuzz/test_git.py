"""What a real git says about oddly named files and branches, and about odd patterns in `.worktreeinclude`."""

import os
import subprocess
from contextlib import suppress
from types import SimpleNamespace

from broker.sessions.git.differences import differences
from broker.workspaces.git.isolated import _checkout_around, isolated_git
from broker.workspaces.git.status import GitWorkspace
from broker.workspaces.worktrees import included
from tests.support.fuzz import damage_bytes, damage_text, rounds, trying
from tests.support.git import git, repository

PATTERNS = "# Keys\n.env*\n!.env.example\n/config/**/[a-c]?.json\nlocal\\ notes/\n"


def odd_name(chance):
    name = damage_text(chance, chance.choice(("a b.txt", "1\t2\tc", "# branch.head d", ":(top)e")))
    name = name.encode(errors="surrogatepass").replace(b"/", b"\xff").replace(b"\0", b"")[:100]
    return os.fsdecode(name if name.strip(b".") else b"f")


def test_every_changed_file_is_listed_under_its_own_name(tmp_path):
    for number, chance in enumerate(rounds(2)):
        project, written = repository(tmp_path / str(number)), {}
        subprocess.run(["git", "switch", "-qc", odd_name(chance)], cwd=project, capture_output=True, check=False)
        for kind in ("modified", "deleted", "added"):
            for name in {odd_name(chance) for _ in range(8)} - written.keys():
                with suppress(OSError):  # A file system may take only valid names.
                    (project / name).write_text("a\n")
                    written[name] = kind
            if kind == "deleted":
                git(project, "add", "-A")
                git(project, "commit", "-m", "Add them")
        for name, kind in written.items():
            (project / name).unlink() if kind == "deleted" else (project / name).write_text("b\nc\n")
        with trying(written), isolated_git(project) as isolated:
            workspace = GitWorkspace(isolated, _checkout_around(project), project, tmp_path / "home")
            found = differences(workspace, status := workspace.status(None), "uncommitted")
            assert {each.path: each.kind for each in found} == written
            assert len(differences(workspace, status, "base")) >= list(written.values()).count("added")


def test_damaged_patterns_copy_only_ignored_files(tmp_path):
    project = repository(tmp_path / "project", **{".gitignore": ".env*\nconfig\n"})
    (project / "config").mkdir()
    for name in (".env", ".env.example", "config/a1.json", "draft.txt"):
        (project / name).write_text("a\n")
    for number, chance in enumerate(rounds(5)):
        data = damage_text(chance, PATTERNS).encode(chance.choice(("utf-8", "utf-8-sig", "utf-16")), "surrogatepass")
        (project / included.FILE).write_bytes(damage_bytes(chance, data) if chance.random() < 0.3 else data)
        (copy := tmp_path / str(number)).mkdir()
        with trying(data):
            included.copy(project, SimpleNamespace(top=project, path=copy, kept=tmp_path / "kept"), ())
        assert {path.name for path in copy.iterdir()} <= {".env", ".env.example", "config"}
