from tools.common.folders import remove_all


def test_closed_folders_are_removed_and_what_their_links_lead_to_stays(tmp_path):
    (inner := tmp_path / "top/middle/inner").mkdir(parents=True)
    (outside := tmp_path / "outside").mkdir(0o500)
    (inner / "link").symlink_to(outside)
    for folder in (inner, *inner.parents[:2]):
        folder.chmod(0)
    remove_all(tmp_path / "top")
    assert list(tmp_path.iterdir()) == [outside] and outside.stat().st_mode & 0o777 == 0o500
