import pytest

from broker.errors import ConflictError, RequestError
from tests.support.git import commit, git, plant_programs, repository


async def test_a_folder_of_a_repository_is_compared_without_running_its_programs(harness, project, queries, tmp_path):
    (folder := project / "app").mkdir()
    commit(project, **{"app/same": "1\n", "app/gone": "1\n", "app/twice": "1\n"})
    git(project, "switch", "-qc", "topic")
    (folder / "gone").unlink()
    commit(project, **{"app/twice": "1\n2\n", "app/same": "2\n", "a": "outside\n"})
    git(project, "switch", "-q", "main")
    commit(project, **{"app/later": "on main\n"})
    git(project, "switch", "-q", "topic")
    for name, text in {"twice": "1\n2\n3\n", "same": "1\n", "new file": "new\n", "../b": "outside\n"}.items():
        (folder / name).write_text(text)
    repository(folder / "nested")
    plant_programs(project, tmp_path / "mark")
    state = await (await harness.session(workspace=str(folder))).state()
    status = await queries.status(state)
    assert (status.branch, status.base.name, status.base.ahead, status.base.behind) == ("topic", "main", 1, 1)

    async def listed(scope):
        return {it.path: (it.kind, it.added, it.is_committed) for it in await queries.differences(state, status, scope)}

    new = {"nested": ("repository", None, False), "new file": ("added", 1, False)}
    assert await listed("uncommitted") == new | {"same": ("modified", 1, False), "twice": ("modified", 1, False)}
    assert await listed("base") == new | {"gone": ("deleted", 0, True), "twice": ("modified", 2, False)}
    assert not (tmp_path / "mark").exists()
    with pytest.raises(RequestError):
        await queries.working_file(state, "../../gitconfig")


async def test_a_folder_that_the_repository_ignores_is_not_in_it(harness, project, queries):
    commit(project, **{".gitignore": "scratch/\n"})
    (project / "scratch").mkdir()
    with pytest.raises(ConflictError, match="not in a git repository"):
        await queries.status(await (await harness.session(workspace=str(project / "scratch"))).state())
