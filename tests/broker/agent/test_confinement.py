"""The sandbox, with the real bubblewrap. Every secret and socket here is the test's own."""

import os
import shutil
import socket
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from broker import events as e
from broker.errors import Conflict, Refusal, StartupError
from broker.permissions import PermissionOptions
from tests.support.browser import Site
from tests.support.harness import Harness
from tests.support.modes import Turn, bash, require_sandbox, use
from tests.support.provider import Call
from tests.support.waiting import eventually
from tools.sandbox import bubblewrap, launcher

SECRET = "the-secret-7f3a"


@pytest.fixture
async def harness(provider, monkeypatch):
    """Not under /tmp, where the sandbox's own folder would hide everything anyway."""
    require_sandbox()
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix="moorage-test-") as folder:
        harness = Harness(Path(folder).resolve(), provider)
        harness.user = harness.home.with_name("user")
        harness.user.mkdir()
        monkeypatch.setenv("HOME", str(harness.user))
        yield harness
        await harness.close()


def put(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def connecting(*addresses):
    """A command that prints, for each Unix socket, whether it could connect."""
    code = f"import socket; print([not socket.socket(socket.AF_UNIX).connect_ex(a) for a in {list(addresses)!r}])"
    return bash(f'{sys.executable} -IS -c "{code}"')


async def test_only_the_workspace_and_a_private_folder_can_be_written(harness):
    session, other = await harness.session(sandbox="workspace"), await harness.session(sandbox="workspace")
    outside, scratch = put(harness.user / "notes", "mine"), f"/tmp/{uuid.uuid4().hex}"
    (harness.workspace / "link").symlink_to(outside)
    (harness.workspace / "up").symlink_to(harness.user)
    shell, temporary, readable, *refused = await use(
        session,
        bash(f"echo a > inside; echo private > {scratch}; echo b > link; touch up/new; ln {outside} hard; ls"),
        Call("read", path=scratch),
        Call("read", path="link"),
        *(Call("write", path=path, content="x") for path in ("link", "up/new", "../new", "~/new", "/tmp/../new")),
        Call("edit", path="link", edits=[{"oldText": "mine", "newText": "x"}]),
    )
    assert shell.text.count("Read-only file system") == 2 and shell.text.split()[-3:] == ["inside", "link", "up"]
    assert "private" in temporary.text and "mine" in readable.text and not os.path.exists(scratch)
    assert all("read-only in the sandbox" in each.text for each in refused)
    assert list(harness.user.iterdir()) == [outside] and outside.read_text() == "mine"
    assert all(each.is_error for each in await use(other, bash(f"cat {scratch}"), Call("read", path=scratch)))


@pytest.mark.parametrize("holds_them", [False, True], ids=["project", "workspace that holds the secrets"])
async def test_secrets_are_hidden_from_commands_and_file_tools(harness, provider, monkeypatch, holds_them):
    monkeypatch.setenv("ANY_NAME", SECRET)
    harness.options = {"secrets": (SECRET,)}
    root, workspace = harness.home.parent, harness.home.parent if holds_them else harness.workspace
    session, other = await harness.session(sandbox="offline", workspace=str(workspace)), await harness.session()
    elsewhere = put(harness.broker.folder(other.id).artifacts / "a.txt")
    hidden = [put(harness.home / "token"), put(harness.home / "pi/auth.json"), put(harness.user / ".ssh/id"), elsewhere]
    hidden += [put(harness.user / ".netrc"), put(harness.user / ".pi/agent/auth.json"), f"/proc/{os.getpid()}/environ"]
    shown = [put(harness.broker.folder(session.id).artifacts / "a.txt", "own"), put(harness.home / "skills/a/b", "own")]
    for name in ("link", "AGENTS.md"):
        (workspace / name).symlink_to(hidden[0])
    paths = " ".join(map(str, [*hidden, "link"]))
    shell, own, changed, *looks = await use(
        session,
        bash(f"mv {harness.home} {harness.user} {workspace}/moved; umount {harness.home}; cat {paths}; env; ps ax"),
        bash(f"cat {shown[0]} {shown[1]}"),
        bash(f"echo > {shown[0]} || echo > {shown[1]} || touch {harness.home}/mcp.json"),
        Call("grep", pattern="the-secre[t]", path=str(root)),
        Call("read", path=str(shown[0])),
        *(Call("read", path=str(path)) for path in [*hidden, "link", "/proc/self/environ"]),
    )
    assert SECRET not in provider.requests[-1].text and "pytest" not in shell.text.rpartition("PID")[2]
    assert own.text.strip() == "ownown" and "own" in looks[1].text and changed.is_error
    assert all("the sandbox hides" in each.text for each in looks[2:]) and hidden[0].exists() and hidden[2].exists()


async def test_loopback_stays_until_offline_and_foreign_sockets_never(harness):
    session, name = await harness.session(sandbox="workspace"), f"\0moorage-{uuid.uuid4().hex}"
    addresses = [str(harness.workspace / "own"), str(harness.user / "foreign"), name]
    listeners = [socket.create_server(each, family=socket.AF_UNIX) for each in addresses]
    with Site() as site, listeners[0], listeners[1], listeners[2]:
        fetch = bash(f"exec 3<>/dev/tcp/127.0.0.1/{site.port} && printf 'GET /out HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3")
        reached, fetched = await use(session, connecting(*addresses), fetch)
        has_landlock = launcher.abstract_socket_ruleset() is not None
        assert reached.text.strip() == str([True, False, not has_landlock]) and not fetched.is_error
        await session.send("configure", sandbox="offline")
        reached, fetched = await use(session, connecting(*addresses), fetch)
        assert reached.text.strip() == str([True, False, False]) and fetched.is_error and site.visits == ["/out"]


async def test_a_sandboxed_command_goes_on_through_a_restart(harness):
    session = await harness.session(sandbox="offline")
    turn = await Turn.start(session, bash("echo once >> log; until [ -e go ]; do sleep 0.05; done; cat log; exit 3"))
    await eventually((harness.workspace / "log").exists)
    await harness.restart()
    (harness.workspace / "go").touch()
    [result] = await turn.results()
    assert result.text.count("once") == 1 and result.details["exit_code"] == 3


async def test_what_would_act_outside_the_sandbox_is_put_to_the_person(harness):
    session = await harness.session(sandbox="workspace")
    turn = await Turn.start(
        session, Call("skill", action="create", name="a", description="d", body="b", tools=["read"])
    )
    question = await turn.question()
    assert question.text.startswith("Use skill: create, outside the sandbox\n")
    await turn.answer(question, "deny")
    assert (await turn.results())[0].is_error and not (harness.home / "skills" / "a").exists()


async def test_where_the_sandbox_cannot_run_nothing_runs_without_it(harness, monkeypatch, tmp_path):
    earlier = await harness.session(sandbox="workspace")
    with pytest.raises(Refusal, match="cannot be the workspace"):
        await harness.session(sandbox="offline", workspace=str(harness.home))
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path))
    await harness.restart()
    assert bubblewrap.problem() == bubblewrap.NOT_INSTALLED
    plain, looking = await harness.session(), await harness.session(mode="read_only")
    for attempt in (
        harness.session(sandbox="offline"),
        plain.send("configure", sandbox="workspace"),
        harness.broker.permissions.set_defaults(None, "offline"),
    ):
        with pytest.raises(Refusal, match="Install the package bubblewrap"):
            await attempt
    for session in (earlier, looking):
        assert "bubblewrap" in (await use(session, bash("echo > ran")))[0].text
    await earlier.send("shell", command="echo > ran")
    await earlier.until(e.JobEnded)
    assert not (harness.workspace / "ran").exists()
    harness.options = {"permissions": PermissionOptions(sandbox="offline")}
    with pytest.raises(StartupError, match="MOORAGE_SANDBOX"):
        await harness.restart()


async def test_defaults_are_kept_and_anonymous_use_excludes_the_workspace_sandbox(harness):
    await harness.start()
    await harness.broker.permissions.set_defaults("ask", "workspace")
    await harness.restart()
    earlier = await harness.session()
    assert ((await earlier.state()).mode, (await earlier.state()).sandbox) == ("ask", "workspace")
    harness.options = {"permissions": PermissionOptions(mode="read_only", is_anonymous=True)}
    await harness.restart()
    with pytest.raises(Refusal, match="MOORAGE_ALLOW_ANONYMOUS"):
        await harness.session()
    assert "needs a token" in (await use(earlier, bash("true")))[0].text
    assert (await (await harness.session(sandbox="offline")).state()).mode == "read_only"
    with pytest.raises(Conflict, match="MOORAGE_MODE"):
        await harness.broker.permissions.set_defaults("full", None)
    harness.options = {"permissions": PermissionOptions(sandbox="workspace", is_anonymous=True)}
    with pytest.raises(StartupError, match="MOORAGE_ALLOW_ANONYMOUS"):
        await harness.restart()
