import shutil

import pytest

from broker.errors import ConflictError
from tests.support.git import commit, git, plant_programs
from tests.support.github import URL, github, locked_remote


@pytest.fixture
async def state(harness, project, tmp_path):
    """A session on the branch `topic`, one commit ahead of `main`, with a remote in the folder `remote.git`."""
    git(tmp_path, "clone", "-q", "--bare", str(project), "remote.git")
    git(project, "remote", "add", "origin", str(tmp_path / "remote.git"))
    git(project, "switch", "-qc", "topic")
    commit(project, a="topic\n")
    return await (await harness.session()).state()


async def test_a_push_sends_one_branch_and_obeys_no_setting_of_the_repository(
    project, actions, queries, state, tmp_path
):
    main, remote = git(project, "rev-parse", "main"), tmp_path / "remote.git"
    for key, value in {"push": "+topic:main", "mirror": "true", "fetch": "+refs/heads/topic:refs/heads/main"}.items():
        git(project, "config", "--add", f"remote.origin.{key}", value)
    plant_programs(project, tmp_path / "mark")
    with pytest.raises(ConflictError, match="address has changed"):
        await actions.push(state, "https://example.com/shown.git")
    await actions.push(state, str(remote))
    assert git(remote, "show", "topic:a") == "topic"
    assert git(remote, "rev-parse", "main") == git(project, "rev-parse", "main") == main
    assert (await queries.status(state)).upstream.name == "origin/topic"
    assert not (tmp_path / "mark").exists()


async def test_a_rejected_push_brings_the_missing_commits(project, actions, queries, state):
    await actions.push(state)
    git(project, "commit", "-q", "--amend", "-m", "Another")
    git(project, "update-ref", "refs/remotes/origin/topic", "main")
    with pytest.raises(ConflictError, match="origin/topic has commits that this branch lacks"):
        await actions.push(state)
    assert (await queries.status(state)).upstream.behind == 1


async def test_a_push_asks_only_the_persons_own_helper_for_a_password(project, actions, state, tmp_path, global_config):
    global_config.write_text(f'[credential]\nhelper = "!touch {tmp_path}/asked; true"\n')
    plant_programs(project, tmp_path / "mark")
    with locked_remote() as address:
        git(project, "remote", "set-url", "origin", address)
        with pytest.raises(ConflictError, match="needs a sign-in"):
            await actions.push(state)
    assert ((tmp_path / "asked").exists(), (tmp_path / "mark").exists()) == (True, False)


async def test_a_remote_in_the_workspace_is_refused(project, actions, state):
    git(project, "init", "-q", "--bare", "inside.git")
    for address in ("inside", f"file://{project}/inside.git"):
        git(project, "remote", "set-url", "origin", address)
        with pytest.raises(ConflictError, match="that the agent can write"):
            await actions.push(state)


@pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")
async def test_a_pull_request_is_opened_once(project, actions, state, tmp_path, global_config, monkeypatch):
    global_config.write_text(f'[url "{tmp_path}/remote.git"]\ninsteadOf = git@github.example:team/app.git\n')
    git(project, "remote", "set-url", "origin", "git@github.example:team/app.git")
    monkeypatch.setenv("GH_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "for-another-host")
    with pytest.raises(ConflictError, match="gh is not signed in"):
        await actions.open_pull_request(state, "Title", "")
    with github() as (folder, opened):
        monkeypatch.setenv("GH_CONFIG_DIR", folder)
        assert [(await actions.open_pull_request(state, "--Title", "Why\n")).url for _ in range(2)] == [URL, URL]
    [request] = opened
    assert [request[name] for name in ("title", "body", "headRefName", "baseRefName")] == [
        "--Title",
        "Why\n",
        "topic",
        "main",
    ]
    assert git(tmp_path / "remote.git", "show", "topic:a") == "topic"
