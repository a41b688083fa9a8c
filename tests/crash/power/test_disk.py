import os
import sys

import pytest

from tests.crash.power.disk import Disk
from tests.support.undo import texts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "old").write_text("before")
    disk = Disk([tmp_path])
    yield disk
    disk.close()


@pytest.mark.parametrize(
    ("synced", "left"), [((), "before"), (("new",), "before"), ((".",), ""), (("new", "."), "after")]
)
def test_a_replaced_file_needs_a_sync_of_its_content_and_of_its_name(disk, tmp_path, synced, left):
    (tmp_path / "new").write_text("after")
    if "new" in synced:
        disk.sync(tmp_path / "new")
    os.replace(tmp_path / "new", tmp_path / "old")
    if "." in synced:
        disk.sync(tmp_path)
    disk.lose_unsynced()
    assert texts(tmp_path) == {"old": left}


def test_a_removed_file_returns_and_a_synced_file_goes_with_its_folder(disk, tmp_path):
    (tmp_path / "old").unlink()
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "new").write_text("after")
    disk.sync(tmp_path / "folder" / "new")
    disk.sync(tmp_path / "folder")
    disk.lose_unsynced()
    assert texts(tmp_path) == {"old": "before"}


def test_names_may_be_written_unasked_without_their_contents(disk, tmp_path):
    (tmp_path / "old").write_text("changed")
    (tmp_path / "new").write_text("after")
    disk.lose_unsynced(keeps_names=lambda: True)
    assert texts(tmp_path) == {"old": "before", "new": ""}
