"""What a checkpoint holds and leaves out, and what a restore may touch."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from broker.checkpoints import capture, compare
from broker.checkpoints.git import NoCheckpoint
from broker.checkpoints.restore import restore
from broker.checkpoints.shelf import Shelf
from tests.support.workspaces import contents, fill


@pytest.fixture
def root(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def shelf(tmp_path, root):
    return Shelf(tmp_path / "home", "session", str(root))


def git(folder, *arguments, input=None):
    subprocess.run(["git", *arguments], cwd=folder, input=input, check=True, capture_output=True)


def go_back(shelf, target, present=None):
    """The names of the files that had to stay."""
    changes = shelf.changes(present or shelf.take(), target)
    return [change.name for change in restore(shelf.git, shelf.workspace, changes)]


def test_the_person_s_repository_is_neither_changed_nor_obeyed(shelf, root, tmp_path):
    git(root, "init")
    fill(root, {"a.txt": b"one\r\n$Id$\n", ".gitattributes": b"* text eol=lf ident filter=own\n"})
    git(root, "add", ".")
    for setting in ("core.fsmonitor", "filter.own.clean", "filter.own.smudge"):
        git(root, "config", setting, f"touch {tmp_path}/ran")
    fill(root, {".git/hooks/post-index-change": f"#!/bin/sh\ntouch {tmp_path}/ran".encode()})
    (root / ".git/hooks/post-index-change").chmod(0o755)
    before, checkpoint = contents(root), shelf.take()
    fill(root, {"a.txt": b"two\n", "new/deep/file": b""})
    assert go_back(shelf, checkpoint) == []
    assert contents(root) == before
    assert not (root / "new").exists() and not (tmp_path / "ran").exists()


def test_what_is_left_out_is_named_and_survives_a_restore(shelf, root, monkeypatch):
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 100)
    fill(root, {".gitignore": b".env\r\nbuild/\r\n", ".env": b"secret", "build/x": b"", "big": b"x" * 101})
    fill(root, {"grows": b"small", "later.log": b"1", "becomes/file": b"1", "nested/file": b"1"})
    git(root / "nested", "init")
    os.mkfifo(root / "pipe")
    checkpoint = shelf.take()
    assert checkpoint.left_out == {".env": "ignored", "build/": "ignored", "big": "large", "nested/": "repository"}

    fill(root, {".gitignore": b"*.log\n", "big": b"small now", "grows": b"x" * 101, "later.log": b"2"})
    fill(root, {"becomes/file": b"2", "nested/file": b"2"})
    git(root / "becomes", "init")
    present = contents(root)
    assert go_back(shelf, checkpoint) == [".env", "big", "build/x", "becomes/file", "grows", "later.log"]
    assert contents(root) == present | {".gitignore": (b".env\r\nbuild/\r\n", False)}


def test_unreadable_folders_are_named_and_nothing_stale_is_kept_of_them(shelf, root):
    fill(root, dict.fromkeys(["open/file", "known/deep/file", "listed/file"], b"1"))
    shelf.take()
    fill(root, dict.fromkeys(["open/it's new\n/file", "locked"], b"1"))
    modes = {"known/": 0, "listed/": 0o400, "open/it's new\n/": 0, "locked": 0}
    for name, mode in modes.items():
        (root / name).chmod(mode)
    code = (
        "import json, pathlib, sys; from broker.checkpoints.capture import capture;"
        "print(json.dumps(capture(pathlib.Path(sys.argv[1]), sys.argv[2], None)))"
    )
    rights = "-dac_override,-dac_read_search"  # With these, root reads everything.
    humbly = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"] if os.geteuid() == 0 else []
    tree, left_out = json.loads(subprocess.check_output([*humbly, sys.executable, "-c", code, shelf.git.path, root]))
    for name in modes:
        (root / name).chmod(0o700)
    assert left_out == dict.fromkeys(modes, "unreadable")
    assert shelf.git.run("ls-tree", "-r", "--name-only", tree) == b"open/file\n"


def test_a_file_that_was_deleted_from_a_folder_comes_back_though_that_is_now_left_out(shelf, root):
    fill(root, dict.fromkeys(["data/gone", "data/edited", "app/gone"], b"1"))
    checkpoint = shelf.take()
    fill(root, {".gitignore": b"data/\n", "data/edited": b"2", "data/new": b"2"})
    git(root / "app", "init")
    for name in ("data/gone", "app/gone"):
        (root / name).unlink()
    assert go_back(shelf, checkpoint) == ["data/edited"]
    assert [(root / name).read_bytes() for name in ("data/gone", "app/gone", "data/edited")] == [b"1", b"1", b"2"]


def test_a_later_rule_of_the_repository_and_a_half_made_one_leave_files_out_for_good(shelf, root):
    fill(root, {".git/info/exclude": b"", "secret": b"1", "half/.git/config": b"", "half/file": b"1"})
    assert shelf.take().left_out == {"half/": "repository"}
    fill(root, {".git/info/exclude": b"secret\n"})
    assert shelf.take().left_out == shelf.take().left_out == {"half/": "repository", "secret": "ignored"}


@pytest.mark.parametrize("rules", [b"", b"!*\n"])
def test_a_home_inside_the_workspace_is_left_out_whatever_the_rules(root, rules):
    fill(root, {".gitignore": rules, "data/[h]/token": b"1", "data/h/file": b"1"})
    shelf = Shelf(root / "data/[h]", "session", str(root))
    checkpoint = shelf.take()
    assert checkpoint.left_out == {"data/[h]/": "home"}
    fill(root, {"data/[h]/token": b"2", "data/[h]/new": b"2", "data/h/file": b"2"})
    assert go_back(shelf, checkpoint) == []
    assert [(root / "data" / name).read_bytes() for name in ("[h]/token", "[h]/new", "h/file")] == [b"2", b"2", b"1"]
    with pytest.raises(NoCheckpoint, match="in which Moorage keeps them"):
        Shelf(root, "session", str(root)).take()


def test_a_folder_inside_a_repository_follows_that_repository_s_ignore_rules(tmp_path):
    git(tmp_path, "init", "project")
    fill(tmp_path / "project", {".gitignore": b"node_modules/\n/app/out\n/lib\n", "app/.gitignore": b"!keep.log\n"})
    fill(tmp_path / "project", {".git/info/exclude": b"*.log\n"})
    fill(tmp_path / "project/app", dict.fromkeys(["node_modules/x", "out", "lib", "a.log", "keep.log"], b""))
    left_out = Shelf(tmp_path / "home", "session", str(tmp_path / "project/app")).take().left_out
    assert set(left_out) == {"node_modules/", "out", "a.log"}
    fill(tmp_path / "project", {".gitignore": b"*\n"})
    assert not Shelf(tmp_path / "home", "other", str(tmp_path / "project/app")).take().left_out


def test_a_restore_follows_no_link_spares_later_edits_and_keeps_a_file_private(shelf, root, tmp_path):
    fill(root, {"folder/file": b"1", "edited": b"1", "private": b"1"})
    checkpoint = shelf.take()
    fill(root, {"folder/file": b"2", "edited": b"2", "private": b"2"})
    (root / "private").chmod(0o600)
    present = shelf.take()
    (root / "folder").rename(tmp_path / "outside")
    (root / "folder").symlink_to(tmp_path / "outside")
    fill(root, {"edited": b"3"})
    assert go_back(shelf, checkpoint, present) == ["edited", "folder/file"]
    assert [(root / name).read_bytes() for name in ("folder/file", "edited", "private")] == [b"2", b"3", b"1"]
    assert (root / "private").stat().st_mode & 0o777 == 0o600


def test_a_file_stays_if_the_checkpoint_of_the_present_has_lost_it(shelf, root):
    checkpoint = shelf.take()
    fill(root, {"lost": b"the only copy", "safe": b"1"})
    present = shelf.take()
    changes = compare.changes(shelf.git, present, checkpoint)
    blob = changes[0].old.blob
    (shelf.git.path / "objects" / blob[:2] / blob[2:]).unlink()
    assert restore(shelf.git, shelf.workspace, changes) == changes[:1]
    assert contents(root) == {"lost": (b"the only copy", False)}


def test_a_patch_applies_to_the_files_as_they_were(shelf, root):
    fill(root, {"crlf": b"a\r\nb", "binary": b"\0\1", "was/folder": b"x", "sp ace é": b"x\n"})
    before = shelf.take()
    fill(root, {"crlf": b"a\r\nc", "binary": b"\0\2", "empty": b""})
    (root / "was/folder").unlink()
    (root / "was").rmdir()
    (root / "was").symlink_to("crlf")
    (root / "sp ace é").chmod(0o755)
    after = contents(root)
    with compare.patch(shelf.git, before, compare.changes(shelf.git, before, shelf.take())) as patch:
        go_back(shelf, before)
        git(root, "apply", input=patch.read())
    assert contents(root) == after


def test_many_files_and_what_a_crash_leaves_behind_are_no_obstacle(shelf, root):
    fill(root, {f"{number}.txt": b"%d\n" % number for number in range(capture.PACKED_FROM)})
    first = shelf.take()
    fill(shelf.git.path, {"index.lock": b"", "index": b"damaged"})
    assert shelf.take() == first
    [base] = shelf.git.path.glob("sharedindex.*")
    base.unlink()
    assert shelf.take() == first
    (root / "7.txt").unlink()
    go_back(shelf, first)
    assert (root / "7.txt").read_bytes() == b"7\n"


def test_a_small_change_writes_a_small_index_and_old_indexes_do_not_pile_up(shelf, root):
    for round in range(3):
        fill(root, {f"{round}-{number}": b"" for number in range(50)})
        for path in root.glob(f"{round}-*"):
            os.utime(path, (0, 0))  # Git keeps an eye on files that are as young as its index.
        before = shelf.take()
    [base] = shelf.git.path.glob("sharedindex.*")
    fill(root, {"0-0": b"changed"})
    compare.patch(shelf.git, before, shelf.changes(before, shelf.take())).close()
    assert list(shelf.git.path.glob("sharedindex.*")) == [base]
    assert (shelf.git.path / "index").stat().st_size < base.stat().st_size / 10


def test_a_session_starts_from_another_s_latest_checkpoint_and_outlives_it(shelf, root, tmp_path, monkeypatch):
    fill(root, {f"folder/{number}.txt": b"%d\n" % number for number in range(150)} | {"secret": b"hunter2"})
    earlier = shelf.take()
    (root / "secret").unlink()
    [secret] = compare.changes(shelf.git, earlier, shelf.take())
    fill(root, {"folder/7.txt": b"8\n"})
    before, other = contents(root), Shelf(tmp_path / "home", "other", str(root))
    monkeypatch.setattr(capture, "MAX_NEW_BYTES", 10)  # Too few to read them all again.
    checkpoint = other.take()
    monkeypatch.undo()

    shutil.rmtree(tmp_path / "home/sessions/session")
    shutil.rmtree(root / "folder")
    assert go_back(other, checkpoint) == [] and contents(root) == before
    with pytest.raises(NoCheckpoint):
        other.git.blob(secret.old.blob)


@pytest.mark.parametrize(
    ("spoil", "note"),
    [
        (lambda patch, root: patch.setenv("PATH", str(root)), "git is not installed"),
        (lambda patch, root: patch.setenv("HOME", str(root)), "home folder"),
        (lambda patch, root: patch.setattr(capture, "MAX_FILES", 1), "over 1 files"),
        (lambda patch, root: patch.setattr(capture, "MAX_NEW_BYTES", 1), "1 B to copy"),
        (lambda patch, root: patch.setattr(capture, "SCAN_SECONDS", 0), "took over"),
        (lambda patch, root: root.rename(root.with_name("moved")), "no longer a folder"),
    ],
)
def test_checkpoints_turn_off_with_a_note(shelf, root, monkeypatch, spoil, note):
    fill(root, {"a": b"1", "b": b"2"})
    spoil(monkeypatch, root)
    shelf.begin(2, may_write=True)
    with pytest.raises(NoCheckpoint, match=note):
        shelf.before(2)
