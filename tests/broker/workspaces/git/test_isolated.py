import pytest

from broker.workspaces.git.isolated import Checkout, isolated_git, make_commit, records_git, require_no_own_filter
from tests.support.git import git, plant_programs, repository
from tools.common.git import GitError


def test_a_worktree_is_made_committed_and_removed_without_running_the_repositorys_programs(tmp_path, global_config):
    project, tree, mark = repository(tmp_path / "project", a="a\n", b="b\n"), tmp_path / "tree", tmp_path / "mark"
    global_config.write_text(f'[includeIf "gitdir:{project}/"]\npath = {tmp_path}/work\n')
    (tmp_path / "work").write_text("[user]\nname = At Work\nemail = work@example.com\n")
    git(project, "pack-refs", "--all")
    plant_programs(project, mark)
    records_git(project).run("worktree", "add", "--no-checkout", "-b", "topic", str(tree), "main")
    with isolated_git(tree) as outside:
        outside.run("reset", "--hard")
    assert {each.top for each in Checkout.around(tree).siblings()} == {project, tree}
    (tree / "a").unlink()
    (tree / "a").mkdir()
    (tree / "a" / "new\nline").write_text("new\n")
    with isolated_git(tree) as outside:
        outside.run("update-index", "--add", "--remove", "--replace", "--", "a", "a/new\nline")
        outside.run("update-ref", "HEAD", make_commit(outside, outside.text("write-tree"), ["HEAD"], "Keep it"))
    records_git(project).run("worktree", "remove", "--force", str(tree))
    assert not mark.exists()
    assert not tree.exists()
    assert git(project, "log", "-1", "--format=%an %s", "topic") == "At Work Keep it"
    assert git(project, "ls-tree", "-rz", "--name-only", "topic").split("\0") == ["a/new\nline", "b", ""]


def test_a_file_that_needs_the_repositorys_filter_is_refused(tmp_path):
    project = repository(tmp_path / "project", **{".gitattributes": "secret filter=crypt\n"})
    git(project, "config", "filter.crypt.clean", "rev")
    (project / "secret").write_text("plain\n")
    with isolated_git(project) as outside, pytest.raises(GitError, match="own filter crypt"):
        require_no_own_filter(outside, ["secret"])


def test_a_folder_that_does_not_point_back_is_no_checkout(tmp_path):
    project, other = repository(tmp_path / "project"), repository(tmp_path / "other")
    (record := project / ".git" / "worktrees" / "stale").mkdir(parents=True)
    (record / "gitdir").write_text(f"{other}/.git\n")
    assert [each.top for each in Checkout.around(project).siblings()] == [project]
