import errno
import fcntl
import os
import sys
from unittest.mock import Mock

import pytest

from tests.support.syncs import record_syncs
from tools.common import durable


def test_a_write_syncs_the_content_and_then_every_new_name(tmp_path, monkeypatch):
    synced = record_syncs(monkeypatch)
    durable.write(tmp_path / "a" / "b" / "tea.txt", b"green")
    assert (tmp_path / "a/b/tea.txt").read_bytes() == b"green"
    assert synced[:2] == [tmp_path, tmp_path / "a"]
    assert synced[2].name.startswith(durable.TEMP_PREFIX)
    assert synced[3:] == [tmp_path / "a/b"]


def test_a_write_that_fails_leaves_the_file_and_no_draft(tmp_path):
    (tmp_path / "tea.txt").write_text("green")

    def fail_halfway():
        with durable.replacing(tmp_path / "tea.txt") as file:
            file.write(b"bla")
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        fail_halfway()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("tea.txt", "green")]


def test_macos_is_asked_to_flush_the_disks_own_cache(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    durable.write(tmp_path / "tea.txt", b"green")
    assert asked == [51, 51]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_can_be_published_without_overwriting_another(tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr("os.link", Mock(side_effect=OSError(errno.EPERM, "no links")))
    (tmp_path / "taken").write_text("green")
    with durable.temporary(tmp_path) as temp:
        temp.write_text("black")
        with pytest.raises(FileExistsError):
            durable.publish(temp, tmp_path / "taken", overwrite=False)
        durable.publish(temp, tmp_path / "free", overwrite=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken": "green", "free": "black"}


def test_a_tree_is_synced_with_its_name_and_without_what_its_links_lead_to(tmp_path, monkeypatch):
    (tree := tmp_path / "tree").mkdir()
    for file in (tree / "tea.txt", tmp_path / "outside"):
        file.touch()
    (tree / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(tree / "pipe")
    synced = record_syncs(monkeypatch)
    durable.sync_tree(tree)
    assert synced == [tree, tree / "tea.txt", tmp_path]
