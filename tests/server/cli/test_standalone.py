"""`moorage run --standalone`, alone and beside a server."""

import json
import re
import signal

import psutil
import pytest

from tests.server.cli.test_run import Running
from tests.support.git import git, repository
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Say
from tests.support.waiting import wait

SLEEP = "echo $$ > pid.new; mv pid.new {}; exec sleep 300"


def standalone(app, *arguments, **options):
    ended = app.command("run", "--standalone", "--result", *arguments, **options)
    return ended.returncode, json.loads(ended.stdout), ended.stderr


def files_in(home):
    return sorted(str(path.relative_to(home)) for path in home.rglob("*"))


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_takes_the_homes_files_and_the_environment_and_leaves_only_the_export(unstarted, provider):
    app, key = unstarted, "sk-ant-of-the-pipeline-0123456789"
    app.env |= {"BRANCH": "pr-7", "PORT": "8123", "ANTHROPIC_API_KEY": key, "HEADER": f"Bearer {app.token}"}
    app.env["ANTHROPIC_BASE_URL"] = provider.base_url("anthropic-messages")
    (app.home / "AGENTS.md").write_text("Mind the tide.")
    (app.home / "skills/knots").mkdir(parents=True)
    (app.home / "skills/knots/SKILL.md").write_text("---\nname: knots\ndescription: Ties a bowline\n---\nTie it.")
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo said by a hook"}]}]}}
    (app.home / "hooks.json").write_text(json.dumps(hooks))
    (app.workspace / ".claude").mkdir()
    (app.workspace / ".claude/settings.json").write_text(json.dumps(hooks).replace("said by a", "untrusted"))
    (app.root / "log.txt").write_text("line one")
    before = files_in(app.home)
    provider.script(
        Call("bash", command="env > seen"),
        Call("write", path=str(app.home / "mcp.json"), content="{}"),
        Call("bash", command=SLEEP.format("job"), background=True),
        Call("bash", command="until [ -e job ]; do sleep 0.02; done"),
        Call("ask", question="Which one?"),
        Say("Done."),
    )
    status, result, notes = standalone(app, "Look", "--file", "../log.txt", "--export", "../run.jsonl")
    assert (status, result["outcome"], result["text"]) == (0, "done", "Done."), notes
    assert result["unanswered"] == [{"kind": "ask", "text": "Which one?"}]
    assert result["untrusted"] == ["Hooks .claude/settings.json"] and "without them" in notes
    sent, seen = provider.requests[-1].text, (app.workspace / "seen").read_text()
    assert all(part in sent for part in ("Mind the tide.", "Ties a bowline", "said by a hook", "log.txt", "Refused"))
    assert sent.count("Nobody is there to answer") == 2 and "untrusted hook" not in sent and not provider.side_requests
    assert "BRANCH=pr-7" in seen and "PORT=8123" in seen and app.token not in seen and key not in seen
    assert has_ended(app.workspace / "job") and files_in(app.home) == before
    assert '"Done."' in (app.root / "run.jsonl").read_text()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_many_borrow_a_running_servers_settings_and_count_towards_its_day(unstarted, provider, database):
    app = unstarted
    if database == "postgres":
        app.env["MOORAGE_DATABASE_URL"] = shared_postgres().new_database()
    (app.home / "models.json").write_text(json.dumps(provider.models_json(cost={"input": 10, "output": 10})))
    app.start()
    assert app.http.put("/api/secrets/TIDE", json={"value": "high-water-at-noon"}).is_success
    provider.otherwise = lambda request: Say("It is high-water-at-noon.")
    runs = [Running(app, "--standalone", "--result", "When?") for _ in range(3)]
    session = app.session()
    session.ask("And here?")
    session.until("titled")
    assert [run.status() for run in runs] == [0] * 3
    results = [json.loads(run.out) for run in runs]
    assert {result["text"] for result in results} == {"It is [secret:TIDE]."}  # So the sealed value was opened.
    spent = sum(result["cost"] for result in results) + app.get(session.path)["spending"]["cost"]
    assert results[0]["cost"] and app.get("/api/spending")["days"][0]["cost"] == pytest.approx(spent)
    assert len(app.get("/api/sessions")["sessions"]) == 1

    assert app.http.put("/api/spending/caps", json={"day": spent * 0.9}).is_success
    status, result, _ = standalone(app, "More")
    assert (status, result["outcome"], result["unanswered"][0]["kind"]) == (4, "blocked", "spending")
    assert len(provider.requests) == 4 and not list(app.home.glob("standalone-*"))


def test_an_approval_that_nobody_can_give_is_refused_and_is_status_4(unstarted, provider):
    in_child = Call("task", prompt="Make it"), Call("bash", command="touch made"), Say("No.")
    provider.script(*in_child, Call("ask", question="Key?", secret="KEY"), Say("It failed."))
    status, result, _ = standalone(unstarted, "--mode", "ask", "Go")
    assert (status, result["outcome"], result["text"]) == (4, "blocked", "It failed.")
    assert "Nobody is there to approve" in provider.requests[2].text and not (unstarted.workspace / "made").exists()
    assert "Nobody is there to approve" in provider.requests[-1].text
    assert not re.search("person (denied|did not give)", provider.requests[2].text + provider.requests[-1].text)


def test_a_plan_that_nobody_can_approve_becomes_the_answer(unstarted, provider):
    provider.script(Call("plan", text="Boil it."), Say("Boil it."))
    assert standalone(unstarted, "--mode", "plan", "Go")[0] == 4
    assert "as your final answer" in provider.requests[1].text and "They said" not in provider.requests[1].text


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_worktrees_work_is_kept_however_the_run_ends(unstarted, provider, how):
    app, pid = unstarted, unstarted.root / "pid"
    repository(app.workspace, **{".gitignore": "*.log\npid.new\n"})
    provider.script(Call("bash", command=f"echo new > work.txt; echo out > build.log; {SLEEP.format(pid)}"))
    run = Running(app, "--standalone", "--worktree", "Work")
    wait(pid.exists, 60)
    assert "is at work" in app.command("restore", "any.tar.gz").stderr
    run.process.send_signal(how)
    assert run.status() == (143 if how == signal.SIGTERM else -how)
    notes = run.err if how == signal.SIGTERM else standalone(app, "The next run cleans up")[2]
    [branch] = set(git(app.workspace, "branch", "--format=%(refname:short)").split()) - {"main"}
    [kept] = [path for path in app.home.glob("standalone-*/**/*") if path.suffix != ".json" and path.is_file()]
    assert git(app.workspace, "show", f"{branch}:work.txt") == "new" and branch in notes
    assert kept.name == "build.log" and str(kept.parent) in notes
    assert has_ended(pid) and len(git(app.workspace, "worktree", "list").splitlines()) == 1
