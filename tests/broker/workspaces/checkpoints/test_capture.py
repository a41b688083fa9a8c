"""What a checkpoint holds and leaves out, and what a restore may touch."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

from broker.workspaces.checkpoints import capture
from broker.workspaces.checkpoints.compare import compare
from broker.workspaces.checkpoints.net_changes import net_changes
from broker.workspaces.checkpoints.patch import write_patch
from broker.workspaces.checkpoints.repository import CheckpointRepo
from broker.workspaces.checkpoints.working_files import restore
from tests.support.syncs import record_syncs
from tests.support.workspaces import contents, fill, git, repository
from tools.common import durable


class Folder:
    def __init__(self, root, store, home=None):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.repo, self.home = root, CheckpointRepo(store), home

    def take(self, indexed_tree=None):
        with self.repo.lock():
            return capture.capture(self.repo, str(self.root), self.home, indexed_tree)

    def since(self, checkpoint):
        return compare(self.repo, str(self.root), checkpoint, self.take())

    def go_back(self, changes):
        """Gives the names of the files that had to stay."""
        steps = [replace(change, old=change.new, new=change.old) for change in changes if change.kind != "large"]
        return [change.path for change in restore(self.repo, str(self.root), steps)]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "workspace", tmp_path / "store")


@pytest.fixture
def root(folder):
    return folder.root


def kinds(changes):
    return {change.path: change.kind for change in changes}


def test_the_person_s_repositories_are_not_changed_and_run_nothing(folder, root, tmp_path):
    for top in (root, root / "nested"):
        repository(top, {"a.txt": b"one\r\n$Id$\n", ".gitattributes": b"* text eol=lf ident filter=own\n"})
        for setting in ("core.fsmonitor", "filter.own.clean", "filter.own.smudge", "core.pager"):
            git(top, "config", setting, f"touch {tmp_path}/ran")
        fill(top, {".git/hooks/post-index-change": f"#!/bin/sh\ntouch {tmp_path}/ran".encode()})
        (top / ".git/hooks/post-index-change").chmod(0o755)
    before, checkpoint = contents(root), folder.take()
    fill(root, {"a.txt": b"two\n", "nested/a.txt": b"two\n", "new/deep/file": b""})
    assert folder.go_back(folder.since(checkpoint)) == []
    assert contents(root) == before
    assert not (root / "new").exists() and not (tmp_path / "ran").exists()


def test_a_file_that_enters_or_leaves_the_checkpoints_has_not_come_or_gone(folder, root, monkeypatch):
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 100)
    fill(root, {".gitignore": b".env\r\nbuild/\r\n*.o\r\n", ".env": b"secret", "build/x": b"", "big": b"x" * 101})
    fill(root, {"grows": b"small", "later.log": b"1", "same.log": b"1", "objects/a.o": b""})
    os.mkfifo(root / "pipe")
    checkpoint = folder.take()
    assert checkpoint.left_out == {".env": "ignored", "build/": "ignored", "objects/a.o": "ignored", "big": "large"}

    fill(root, {".gitignore": b"*.log\n", "big": b"small now", "grows": b"x" * 101, "later.log": b"22"})
    fill(root, {"objects/new.c": b""})
    assert kinds(folder.since(checkpoint)) == {
        ".gitignore": "command",
        "later.log": "command",
        "objects/new.c": "command",
        "big": "large",
        "grows": "large",
    }


def test_git_alone_decides_what_is_ignored(tmp_path, monkeypatch):
    fill(tmp_path, {"config/git/ignore": b".envrc\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    repository(tmp_path / "main", {".gitignore": b"*.log\n", "tracked.log": b""})
    fill(tmp_path / "main", {".git/info/exclude": b"notes\n"})
    git(tmp_path / "main", "worktree", "add", tmp_path / "linked")
    for name, ignored in {"linked": {".envrc", "notes", "new.log"}, "plain": {".envrc"}}.items():
        fill(tmp_path / name, dict.fromkeys([".envrc", "notes", "new.log"], b""))
        assert Folder(tmp_path / name, tmp_path / "store").take().left_out == dict.fromkeys(ignored, "ignored")


def test_a_folder_inside_a_repository_follows_that_repository_s_ignore_rules(tmp_path):
    git(tmp_path, "init", "project")
    fill(tmp_path / "project", {".gitignore": b"node_modules/\n/app/out\n/lib\n", "app/.gitignore": b"!keep.log\n"})
    fill(tmp_path / "project", {".git/info/exclude": b"*.log\n"})
    fill(tmp_path / "project/app", dict.fromkeys(["node_modules/x", "out", "lib", "a.log", "keep.log"], b""))
    folder = Folder(tmp_path / "project/app", tmp_path / "store")
    assert set(folder.take().left_out) == {"node_modules/", "out", "a.log"}
    fill(tmp_path / "project", {".gitignore": b"*\n"})
    assert not folder.take().left_out


def test_a_folder_that_becomes_a_repository_or_stops_being_one_has_not_changed(folder, root):
    fill(root, {"becomes/file": b"1", "half/.git/config": b"", "half/file": b"1"})
    repository(root / "was", {"file": b"1"})
    checkpoint = folder.take()
    git(root / "becomes", "init")
    shutil.rmtree(root / "was/.git")
    assert folder.since(checkpoint) == []
    fill(root, dict.fromkeys(["becomes/file", "half/file", "was/file"], b"22"))
    assert list(kinds(folder.since(checkpoint))) == ["becomes/file", "half/file", "was/file"]


def test_unreadable_folders_are_named_and_their_files_have_not_come_or_gone(folder, root):
    fill(root, dict.fromkeys(["open/file", "known/deep/file", "listed/file"], b"1"))
    folder.take()
    fill(root, dict.fromkeys(["open/it's new\n/file", "locked"], b"1"))
    modes = {"known/": 0, "listed/": 0o400, "open/it's new\n/": 0, "locked": 0}
    for name, mode in modes.items():
        (root / name).chmod(mode)
    code = (
        "import json, pathlib, sys; from broker.workspaces.checkpoints.capture import CheckpointRepo, capture;"
        "print(json.dumps(vars(capture(CheckpointRepo(pathlib.Path(sys.argv[1])), sys.argv[2], None))))"
    )
    rights = "-dac_override,-dac_read_search"  # With these, root reads everything.
    humbly = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"] if os.geteuid() == 0 else []
    found = json.loads(subprocess.check_output([*humbly, sys.executable, "-c", code, folder.repo.path, root]))
    for name in modes:
        (root / name).chmod(0o700)
    checkpoint = capture.Checkpoint(**found)
    hidden = ["known/deep/file", "open/it's new\n/file", "locked"]
    assert [checkpoint.why_left_out(path) for path in hidden] == ["unreadable"] * 3
    assert folder.since(checkpoint) == []


def test_a_file_that_was_deleted_from_a_folder_comes_back_though_that_is_now_ignored(folder, root):
    fill(root, {"data/gone": b"1"})
    checkpoint = folder.take()
    fill(root, {".gitignore": b"data/\n", "data/new": b"2"})
    (root / "data/gone").unlink()
    assert folder.go_back(folder.since(checkpoint)) == []
    assert contents(root) == {"data/gone": (b"1", False), "data/new": (b"2", False)}


@pytest.mark.parametrize("rules", [b"", b"!*\n"])
def test_a_home_inside_the_workspace_is_left_out_whatever_the_rules(root, rules):
    fill(root, {".gitignore": rules, "data/[h]/token": b"1", "data/h/file": b"1"})
    folder = Folder(root, root / "data/[h]/store", home="data/[h]")
    checkpoint = folder.take()
    assert checkpoint.left_out == {"data/[h]/": "home"}
    fill(root, {"data/[h]/token": b"22", "data/[h]/new": b"22", "data/h/file": b"22"})
    assert list(kinds(folder.since(checkpoint))) == ["data/h/file"]


def test_no_link_is_followed_to_a_tracked_file(folder, root, tmp_path):
    repository(root, {"folder/secret": b"harmless"})
    checkpoint = folder.take()
    shutil.rmtree(root / "folder")
    fill(tmp_path, {"outside/secret": b"hunter2"})
    (root / "folder").symlink_to(tmp_path / "outside")
    assert {change.path: bool(change.new) for change in folder.since(checkpoint)} == {
        "folder": True,
        "folder/secret": False,
    }


def test_a_restore_follows_no_link_spares_later_edits_and_keeps_a_file_private(folder, root, tmp_path):
    fill(root, {"folder/file": b"1", "edited": b"1", "private": b"1"})
    checkpoint = folder.take()
    fill(root, {"folder/file": b"2", "edited": b"2", "private": b"2"})
    (root / "private").chmod(0o600)
    changes = folder.since(checkpoint)
    (root / "folder").rename(tmp_path / "outside")
    (root / "folder").symlink_to(tmp_path / "outside")
    fill(root, {"edited": b"3"})
    assert folder.go_back(changes) == ["edited", "folder/file"]
    assert [(root / name).read_bytes() for name in ("folder/file", "edited", "private")] == [b"2", b"3", b"1"]
    assert (root / "private").stat().st_mode & 0o777 == 0o600


def test_a_file_stays_if_the_repository_has_lost_it(folder, root):
    checkpoint = folder.take()
    fill(root, {"lost": b"the only copy", "safe": b"1"})
    changes = folder.since(checkpoint)
    blob = changes[0].new.blob
    (folder.repo.path / "objects" / blob[:2] / blob[2:]).unlink()
    assert [net.obstacle for net in net_changes(folder.repo, str(root), changes, until_now=True)] == ["lost", None]
    assert folder.go_back(changes) == ["lost"]
    assert contents(root) == {"lost": (b"the only copy", False)}


def test_contents_and_restored_names_are_synced(folder, root, monkeypatch):
    checkpoint = folder.take()
    fill(root, {"folder/new": b"1", "folder/other": b"1"})
    synced = record_syncs(monkeypatch)
    change, _ = folder.since(checkpoint)
    assert folder.repo.path / "objects" / change.new.blob[:2] in synced
    folder.go_back([change])
    assert synced[-1] == root / "folder"


def test_a_patch_applies_to_the_files_as_they_were(folder, root):
    fill(root, {"crlf": b"a\r\nb", "binary": b"\0\1", "was/folder": b"x", "sp ace é": b"x\n"})
    before = folder.take()
    fill(root, {"crlf": b"a\r\nc", "binary": b"\0\2", "empty": b""})
    (root / "was/folder").unlink()
    (root / "was").rmdir()
    (root / "was").symlink_to("crlf")
    (root / "sp ace é").chmod(0o755)
    after, changes = contents(root), folder.since(before)
    with write_patch(folder.repo, net_changes(folder.repo, str(root), changes, until_now=True)) as patch:
        folder.go_back(changes)
        git(root, "apply", input=patch.read())
    assert contents(root) == after


def test_what_a_crash_or_a_power_cut_damages_is_made_again(folder, root):
    fill(root, {f"{number}.txt": b"%d\n" % number for number in range(capture.PACKED_FROM)})
    first = folder.take()
    index = folder.repo.index_of(str(root))
    fill(index.parent, {f"{index.name}.lock": b"", index.name: b"damaged"})
    fill(folder.repo.path, {"HEAD": b"", "info/attributes": b""})
    assert folder.take() == first
    shutil.rmtree(folder.repo.path / "objects")
    assert folder.take() == first
    (root / "7.txt").unlink()
    folder.go_back(folder.since(first))
    assert (root / "7.txt").read_bytes() == b"7\n"


def test_the_last_tree_is_used_again_only_while_nothing_has_changed(folder, root):
    (root / "a").write_text("one")
    os.utime(root / "a", (0, 0))
    first = folder.take().tree
    assert folder.take("not written again").tree == "not written again"
    (root / "a").write_text("two")
    second = folder.take(first).tree
    assert second != first
    (root / "a").unlink()
    folder.repo.index_of(str(root)).unlink()
    assert folder.take(second).tree == capture.EMPTY_TREE


def test_contents_whose_names_a_power_cut_took_are_stored_again(folder, root, monkeypatch):
    folder.take()
    fill(root, {"tea.txt": b"green"})
    with monkeypatch.context() as cut:
        cut.setattr(durable, "sync_folder", Mock(side_effect=InterruptedError))
        with pytest.raises(InterruptedError):
            folder.take()
    for unsynced in folder.repo.path.glob("objects/??"):
        shutil.rmtree(unsynced)
    before = folder.take()
    (root / "tea.txt").unlink()
    assert folder.go_back(folder.since(before)) == []
    assert (root / "tea.txt").read_bytes() == b"green"
