"""Undo takes back what the session did, and nothing else."""

import asyncio
import shutil
import threading

import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from broker.workspaces.checkpoints import tracker
from broker.workspaces.checkpoints.capture import CaptureLimitError
from broker.workspaces.checkpoints.review import patch_of
from tests.support.harness import of
from tests.support.provider import Call
from tests.support.undo import bash, changed, previewed, prompt_in, reviewed, rewind, texts, turn, write
from tests.support.waiting import eventually
from tests.support.workspaces import fill, git, repository
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits

POEM = "one\ntwo\nthree\nfour\nfive\nsix\n"


@pytest.fixture
def root(harness):
    return harness.workspace


@pytest.fixture
def gate(tmp_path):
    """Lets a command wait for the test, without a file in the workspace."""

    class Gate:
        shell = f"touch {tmp_path}/reached; until [ -e {tmp_path}/open ]; do sleep 0.02; done"

        async def reached(self):
            await eventually((tmp_path / "reached").exists)

        def open(self):
            (tmp_path / "open").touch()

    return Gate()


async def begin(chat, *calls):
    """Starts a turn, and gives the seq of its message."""
    chat.harness.provider.script(*calls)
    await chat.send("prompt", text="work")
    return await chat.latest(e.UserMessage)


async def test_resending_a_question_touches_no_file(harness, chat, root):
    seq = await turn(chat)
    fill(root, {"thesis.txt": b"mine"})
    await turn(await harness.session(), write("other.txt", "theirs"), bash("echo theirs > third.txt"))
    assert await previewed(chat, seq) == {}
    assert await rewind(chat, seq, text="another question") is None
    assert sorted(texts(root)) == ["other.txt", "thesis.txt", "third.txt"]


@pytest.mark.parametrize("call", [write("poem", POEM.replace("one", "ONE")), bash("sed -i s/one/ONE/ poem")])
async def test_changes_to_one_file_are_merged_and_a_conflict_is_left_and_named(chat, root, call):
    fill(root, {"poem": POEM.encode()})
    seq = await turn(chat, call, bash("echo agent > clash; echo agent > plain"))
    fill(root, {"poem": POEM.replace("one", "ONE").replace("six", "SIX").encode(), "clash": b"mine\n"})
    later = await turn(chat, bash("sed -i s/three/THREE/ poem"))
    [poem] = [change for change in (await reviewed(chat)).changes if change.name == "poem"]
    assert (poem.added, poem.removed) == (2, 2)
    assert await changed(chat, later) == {"poem": "modified"}
    with pytest.raises(RequestError, match="same lines"):
        await chat.send("revert", seq=seq, path="clash")

    present = texts(root)
    restored = await rewind(chat, seq)
    assert texts(root) == {"poem": POEM.replace("six", "SIX"), "clash": "mine\n"}
    assert (restored.files, restored.removed, restored.conflicts, restored.skipped_paths) == (
        2,
        1,
        ("clash",),
        ("clash",),
    )
    assert await changed(chat) == {"clash": "added"}
    await rewind(chat, await chat.latest(e.Rewound))
    assert texts(root) == present


async def test_what_the_person_saves_between_the_commands_of_a_turn_is_theirs(chat, root):
    question = Call("ask", question="Go on?")
    seq = await begin(chat, bash("echo agent > a"), question, bash("echo agent > b"))
    asked = (await chat.until(e.Question))[-1].event
    fill(root, {"thesis.txt": b"mine"})
    await chat.send("answer", question=asked.question, value="yes")
    await chat.until(e.TurnEnded)
    await rewind(chat, seq)
    assert texts(root) == {"thesis.txt": "mine"}


async def test_an_upload_that_the_agent_extends_is_changed_and_not_new(chat, root):
    await turn(chat, bash("touch first"))
    fill(root, {"budget.csv": b"tea,3\n"})
    await turn(chat, bash("echo milk,2 >> budget.csv"))
    whole = await reviewed(chat)
    assert [(it.name, it.kind, it.added) for it in whole.changes] == [
        ("budget.csv", "modified", 1),
        ("first", "added", 0),
    ]
    for count, path in enumerate(["budget.csv", "first"], 1):
        await chat.send("revert", seq=whole.since, path=path)
        entries = await chat.until(e.Restored, count)
    assert texts(root) == {"budget.csv": "tea,3\n"}
    assert entries[-2].event.removes and entries[-1].event.removed == 1


async def test_undoing_a_revert_keeps_what_was_edited_since(chat, root):
    fill(root, {"poem": POEM.encode()})
    seq = await turn(chat, bash("sed -i s/one/ONE/ poem"))
    await chat.send("revert", seq=seq, path="poem")
    await chat.until(e.Restored)
    assert [change.is_undone for change in (await reviewed(chat, seq)).changes] == [True]
    reverted = await chat.latest(e.Reverted)
    fill(root, {"poem": POEM.replace("one", "uno").encode()})
    with pytest.raises(RequestError, match="same lines"):
        await chat.send("revert", seq=reverted, path="poem")
    fill(root, {"poem": POEM.replace("six", "SIX").encode()})
    await chat.send("revert", seq=reverted, path="poem")
    await chat.until(e.Restored, 2)
    assert texts(root) == {"poem": POEM.replace("one", "ONE").replace("six", "SIX")}


async def test_the_person_picks_by_file(chat, root):
    seq = await turn(chat, bash("touch a b c"))
    restored = await rewind(chat, seq, paths=["a", "nothing"])
    assert (sorted(texts(root)), restored.skipped_paths) == (["b", "c"], ("b", "c"))
    await rewind(chat, await chat.latest(e.Rewound))
    restored = await rewind(chat, seq, picks={"b": False})
    assert (sorted(texts(root)), restored.skipped_paths) == (["b"], ("b",))


@pytest.mark.parametrize("folder", [".", "inside"])
@pytest.mark.slow
async def test_sessions_that_work_at_once_each_take_back_their_own(harness, chat, root, gate, folder):
    (root / "inside").mkdir()
    other = await harness.session(workspace=folder)
    seq = await begin(chat, bash(f"n=1; echo > inside/early$n; {gate.shell}; echo > inside/late$n"))
    await gate.reached()
    others = await turn(other, write(f"{root}/inside/written"), bash(f"n=1; echo > {root}/inside/made$n"))
    await chat.send("shell", command="n=1; echo > inside/typed$n")
    await chat.until(e.JobEnded)
    gate.open()
    await chat.until(e.TurnEnded)
    assert await previewed(chat, seq) == {
        "inside/early1": ("command", True),
        "inside/late1": ("command", True),
        "inside/made1": ("unclear", False),
        "inside/typed1": ("unclear", False),
    }
    await rewind(chat, seq)
    assert sorted(texts(root / "inside")) == ["made1", "typed1", "written"]
    assert sorted((await previewed(other, others)).values()) == [("session", True), ("shared", True)]
    await rewind(other, others)
    assert list(texts(root / "inside")) == ["typed1"]


async def test_of_two_commands_at_once_the_one_that_names_a_file_made_it(harness, chat, root, gate):
    other = await harness.session()
    seq = await begin(chat, bash(f"{gate.shell}; echo > a.txt; until [ -e b.* ]; do sleep 0.02; done"))
    await gate.reached()
    await begin(other, bash(f"{gate.shell}; echo > b.txt; until [ -e a.* ]; do sleep 0.02; done"))
    await other.until(e.ToolStarted)
    gate.open()
    await asyncio.gather(chat.until(e.TurnEnded), other.until(e.TurnEnded))
    await rewind(chat, seq)
    assert list(texts(root)) == ["b.txt"]


async def test_another_session_s_rewind_is_not_the_work_of_a_running_command(harness, chat, root, gate):
    other = await harness.session()
    others = await turn(other, bash("touch theirs"))
    await begin(chat, bash(gate.shell))
    await gate.reached()
    await rewind(other, others)
    gate.open()
    await chat.until(e.TurnEnded)
    assert await changed(chat) == {}


async def test_what_a_job_writes_is_listed_and_what_the_person_saves_meanwhile_stays(harness, chat, root, gate):
    fill(root, {"server.js": b"old"})
    job = f": server.js; {gate.shell}; echo late > late.txt; n=1; touch out$n; sleep 600"
    seq = await turn(chat, bash(job, background=True))
    fill(root, {"server.js": b"mine"})
    gate.open()
    await eventually((root / "out1").exists)
    assert await changed(chat) == {"late.txt": "added", "out1": "added", "server.js": "modified"}
    with await patch_of(harness.checkpoints, await chat.state()) as patch:
        assert [line for line in patch if line.startswith(b"diff")] == [b"diff --git a/late.txt b/late.txt\n"]
    restored = await rewind(chat, seq, picks={"out1": True})
    assert texts(root) == {"server.js": "mine"} and restored.skipped_paths == ("server.js",)
    assert await changed(chat) == {"server.js": "modified"}


async def test_what_a_command_leaves_running_is_watched_until_the_turn_ends(chat, root, gate):
    seq = await begin(chat, bash(f"({gate.shell}; n=1; touch late$n) &"), Call("ask", question="Go on?"))
    asked = (await chat.until(e.Question))[-1].event
    gate.open()
    await eventually((root / "late1").exists)
    await chat.send("answer", question=asked.question, value="yes")
    await chat.until(e.TurnEnded)
    assert await previewed(chat, seq) == {"late1": ("shared", True)}


async def test_a_command_that_ends_while_the_server_is_down_keeps_its_changes_and_no_later_ones(
    harness, chat, root, gate
):
    seq = await begin(chat, bash(f"{gate.shell}; touch made"))
    await gate.reached()
    [process] = await harness.broker.folder(chat.id).processes()
    await harness.stop()
    gate.open()
    ended = await eventually(process.ended_at)
    await eventually(lambda: fill(root, {"thesis.txt": b"mine"}) or (root / "thesis.txt").stat().st_ctime > ended)
    await harness.start()
    await chat.until(e.TurnEnded)
    assert await previewed(chat, seq) == {"made": ("shared", True)}


async def test_whatever_the_agent_changed_comes_back(harness, chat, root, tmp_path):
    repository(tmp_path / "library", {"lib.py": b"good"})
    repository(root, {".gitignore": b".env\n*.lock\n", "deps.lock": b"good"})
    git(root, "submodule", "add", tmp_path / "library", "library")
    repository(root / "api", {"main.py": b"good"})
    fill(root, {".env": b"good"})
    fill(tmp_path, {"outside.txt": b"good"})
    before = texts(root)
    edit = Call("edit", path=".env", edits=[{"oldText": "good", "newText": "plum-42"}])
    seq = await turn(chat, bash("echo bad | tee deps.lock library/lib.py api/main.py"), edit, write("../outside.txt"))
    assert len(await changed(chat)) == 5
    with await patch_of(harness.checkpoints, await chat.state()) as patch:
        assert (text := patch.read()).count(b"diff --git") == 3 and b"plum-42" not in text
    await rewind(chat, seq)
    assert texts(root) == before and (tmp_path / "outside.txt").read_text() == "good"


async def test_a_workspace_that_the_agent_deleted_comes_back(chat, root):
    fill(root, {"src/a.py": b"good"})
    seq = await turn(chat, bash(f"rm -r {root}"))
    await rewind(chat, seq)
    assert texts(root) == {"src/a.py": "good"}


async def test_a_switch_of_branch_is_named_and_the_branch_is_left_clean(chat, root):
    repository(root, {"shared": b"1", "version": b"old"})
    git(root, "branch", "old")
    fill(root, {"version": b"new", "feature": b"new"})
    git(root, "add", ".")
    git(root, "commit", "--message=New")
    seq = await turn(chat, bash("git checkout -q old"), bash("echo 2 > shared; echo patched > version"))
    assert [(it.name, it.note) for it in (await reviewed(chat)).changes if not it.is_own] == [
        ("feature", "main to old")
    ]
    await rewind(chat, seq)
    assert git(root, "status", "--porcelain", "--branch") == "## old\n"


async def test_a_file_that_is_too_large_is_named_as_staying(chat, root, monkeypatch):
    monkeypatch.setattr("broker.workspaces.checkpoints.capture.MAX_FILE_BYTES", 100)
    seq = await turn(chat, bash("seq 100 | tee big scratch"), bash("rm scratch"))
    assert await previewed(chat, seq) == {"big": ("large", False)}


async def test_a_write_that_failed_is_no_change(chat, root, provider):
    fill(root, {"locked": b"old"})
    (root / "locked").chmod(0o444)
    provider.script(write("locked"))
    seq = prompt_in(await chat.ask("write"))
    (root / "locked").unlink()
    assert await previewed(chat, seq) == {}


async def test_checkpoints_that_are_missing_from_the_home_are_named_and_new_ones_work(harness, chat, root):
    fill(root, {"a": b"old"})
    first = await turn(chat, bash("echo new > a"))
    shutil.rmtree(harness.home / "checkpoints")
    await turn(chat, bash("touch b"))
    assert await previewed(chat, first) == {"a": ("lost", False), "b": ("command", True)}
    assert (await rewind(chat, first)).skipped_paths == ("a",) and texts(root) == {"a": "new\n"}


@pytest.mark.parametrize("command", ["mv .env kept", "mv data/a.csv kept", "mv ../outside kept", "sh ../tidy.sh"])
async def test_a_file_that_was_moved_in_from_where_undo_does_not_reach_stays(chat, root, command):
    fill(root.parent, {"outside": b"mine", "tidy.sh": b"mv .env kept"})
    fill(root, {".gitignore": b".env\ndata/\n", ".env": b"mine", "data/a.csv": b"mine", "plain": b"recorded"})
    seq = await turn(chat, bash(f"{command}; echo > new"), bash("mv plain renamed"))
    assert (await previewed(chat, seq))["kept"] == ("moved", False)
    await rewind(chat, seq)
    assert texts(root)["kept"] == "mine" and {"new", "plain", "renamed"} & set(texts(root)) == {"plain"}


async def test_a_commit_on_a_new_branch_is_the_session_s_own_work(chat, root):
    repository(root, {"a": b"one\n"})
    commit = "git -c user.name=a -c user.email=a@example.com commit -qam fix"
    seq = await turn(chat, bash(f"git checkout -qb fix && echo two > a && {commit}"))
    assert await previewed(chat, seq) == {"a": ("command", True)}


async def test_a_job_and_another_session_s_command_both_list_a_file_and_the_doubt(harness, chat, root, gate):
    fill(root.parent, {"build.sh": f"{gate.shell}; echo > report.txt".encode()})
    seq, other = await turn(chat, bash("sh ../build.sh; sleep 600", background=True)), await harness.session()
    others = await begin(other, bash("until ls | grep -q report; do sleep 0.02; done"))
    await other.until(e.ToolStarted)
    gate.open()
    await other.until(e.TurnEnded)
    assert await previewed(chat, seq) == {"report.txt": ("unclear", False)}
    assert await previewed(other, others) == {"report.txt": ("shared", True)}


async def test_a_file_that_a_job_goes_on_writing_after_its_turn_can_be_picked(chat, root, gate):
    fill(root.parent, {"train.sh": f"echo 1 > r.csv; {gate.shell}; echo 2 >> r.csv".encode()})
    seq = await turn(chat, bash("sh ../train.sh", background=True), bash("until [ -s r.* ]; do sleep 0.02; done"))
    gate.open()
    await chat.until(e.TurnEnded, 2)
    assert await previewed(chat, seq) == {"r.csv": ("unclear", False)}
    await rewind(chat, seq, picks={"r.csv": True})
    assert texts(root) == {}


async def test_what_the_person_saves_at_a_question_after_a_click_is_theirs(harness, root):
    @tool(Traits("write"))
    async def click(context):
        return Result("Clicked.")

    harness.tools = [click]
    chat = await harness.session()
    seq = await begin(chat, Call("click"), Call("ask", question="Go on?"))
    [asked] = of(e.Question, await chat.until(e.Question))
    await harness.stop()
    fill(root, {"thesis.txt": b"mine"})
    await harness.start()
    await chat.send("answer", question=asked.question, value="yes")
    await chat.until(e.TurnEnded)
    assert await previewed(chat, seq) == {}


async def test_a_turn_that_ends_before_a_neighbour_s_capture_claims_nothing_afterwards(harness, root, monkeypatch):
    (root / "inner").mkdir()
    outer, inner = await harness.session(), await harness.session(workspace="inner")
    for session in (outer, inner):
        await turn(session, bash("sleep 600", background=True))
    answered, real = threading.Event(), tracker.capture
    monkeypatch.setattr(tracker, "capture", lambda *arguments: answered.wait(30) and real(*arguments))
    seq = await begin(inner)
    await inner.until(e.AssistantMessage, after=seq)
    answered.set()
    await inner.until(e.TurnEnded, 2)
    await harness.checkpoints.tracker.flush([str(root)])
    fill(root, {"inner/thesis.txt": b"mine"})
    assert await previewed(inner, seq) == {}


async def test_a_capture_that_timed_out_is_tried_again_while_a_job_runs(chat, monkeypatch):
    def time_out(*arguments):
        raise CaptureLimitError("Git took too long.")

    await turn(chat, bash("sleep 600", background=True))
    with monkeypatch.context() as patch:
        patch.setattr(tracker, "capture", time_out)
        await turn(chat, bash("true"))
    assert await changed(chat, await turn(chat, bash("touch new"))) == {"new": "added"}


async def test_a_small_file_that_a_command_made_too_large_can_come_back(chat, root, monkeypatch):
    monkeypatch.setattr("broker.workspaces.checkpoints.capture.MAX_FILE_BYTES", 100)
    fill(root, {"data.csv": b"mine"})
    await rewind(chat, await turn(chat, bash("seq 100 > data.csv")), picks={"data.csv": True})
    assert texts(root) == {"data.csv": "mine"}


@pytest.mark.parametrize(("reverts", "text"), [(1, "mine"), (2, "first")])
async def test_a_rewind_leaves_the_person_s_revert_of_earlier_work_and_its_undo(chat, root, reverts, text):
    fill(root, {"a": b"mine"})
    target = await turn(chat, write("a", "first"))
    later = await turn(chat, write("a", "second"))
    for count in range(1, reverts + 1):
        await chat.send("revert", seq=target, path="a")
        await chat.until(e.Restored, count)
        target = await chat.latest(e.Reverted)
    restored = await rewind(chat, later)
    assert texts(root) == {"a": text} and not (restored and restored.skipped)
