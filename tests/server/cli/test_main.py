import re
import resource
import shutil
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.pi import PiSession
from tests.support.provider import Call
from tests.support.server import data_of
from tests.support.waiting import wait

ROOT = Path(__file__).parents[3]


def refusal(app, *arguments):
    ended = app.command("--no-open", "--port", str(app.port), *arguments)
    assert ended.returncode == 1 and not ended.stdout and ended.stderr.count("\n") == 1, ended.stderr
    return ended.stderr


def imported(log):
    return set(re.findall(r"^import time:.*\| +([\w.]+)$", log, re.MULTILINE))


def fake_browser(app):
    """Returns the file that gets a line for each address opened."""
    program, opened = app.root / "browser", app.root / "opened"
    program.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    program.chmod(0o755)
    opened.touch()
    app.env["BROWSER"] = str(program)
    return opened


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["run", "hello"]])
def test_the_light_commands_do_not_load_the_server(unstarted, arguments):
    ended = unstarted.command(*arguments, env=unstarted.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"moorage \d+\.\d+|Examples:|No server runs", ended.stdout + ended.stderr)
    assert "typer" in imported(ended.stderr) and not imported(ended.stderr) & {"fastapi", "sqlalchemy", "rich"}


@pytest.mark.parametrize(
    ("environment", "arguments", "message"),
    [
        ({}, ["--port", "eighty"], "--port should"),
        ({}, ["--workspace", "nowhere"], "--workspace is 'nowhere'"),
        ({"HOST": "not..a..name"}, [], ": HOST is 'not..a..name'"),
        ({"MOORAGE_HOME": "/dev/null/home"}, [], "MOORAGE_HOME"),
        ({"PI_WEBUI_ALLOW_ANONYMOUS": "1"}, ["--host", "0.0.0.0"], "PI_WEBUI_ALLOW_ANONYMOUS is for loopback"),
        ({"MOORAGE_ALLOW_ANONYMOUS": "1", "MOORAGE_PUBLIC_URL": "https://a.example"}, [], "MOORAGE_PUBLIC_URL is set"),
        ({"PI_WEBUI_DATABASE_URL": "nonsense"}, [], "PI_WEBUI_DATABASE_URL"),
        ({"MOORAGE_MODEL": "", "PI_MODEL": "nobody/nothing"}, [], ": PI_MODEL is nobody/nothing"),
    ],
)
def test_a_start_that_cannot_work_ends_with_one_line(unstarted, environment, arguments, message):
    unstarted.env |= environment
    assert message in refusal(unstarted, *arguments)


def test_so_does_a_broken_models_file(unstarted):
    (unstarted.home / "models.json").write_text('{"providers": ')
    assert "models.json" in refusal(unstarted)


def test_a_busy_port_is_refused_before_the_home_is_opened(unstarted):
    with socket.create_server(("127.0.0.1", unstarted.port)):
        assert f"Port {unstarted.port} is in use" in refusal(unstarted)
    assert [path.name for path in unstarted.home.iterdir()] == ["models.json"]


def test_a_second_server_is_told_where_the_first_is(shared_app):
    for port in (shared_app.port, 0):
        assert shared_app.url in refusal(shared_app, "--port", str(port))


def test_the_browser_is_opened_at_a_public_address_that_is_local(unstarted):
    app, opened = unstarted, fake_browser(unstarted)
    name = f"7c1e9b52.localhost:{app.port}"
    app.env["MOORAGE_PUBLIC_URL"] = f"http://{name}"
    app.process = app.launch_command("--port", str(app.port))
    app.wait_until_up()
    link = wait(opened.read_text).strip()
    assert link.startswith(f"http://{name}/#") and app.token not in link
    assert app.device(link, Host=name).get("/api/sessions").status_code == 200


def test_a_start_loads_nothing_heavy_and_nothing_from_the_workspace(unstarted):
    app = unstarted
    (app.workspace / "tools").mkdir()
    for name in ("tools/__init__.py", "server.py", "json.py"):
        (app.workspace / name).write_text("raise SystemExit('loaded from the workspace')")
    (app.workspace / ".env").write_text("MOORAGE_TITLE=Planted\n")
    app.env |= {"PYTHONPROFILEIMPORTTIME": "1", "FASTAPI_OTEL_AUTO_CONFIGURE": "true"}
    app.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = app.provider.url
    log = app.start().log.read_text()
    heavy = {"openai", "anthropic", "litellm", "PIL", "pygments", "rich", "apprise", "opentelemetry.sdk"}
    assert "Moorage is running" in log and "fastapi" in imported(log) and not imported(log) & heavy
    assert app.stop() == 0 and app.provider.connections == 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_says_what_still_runs_and_the_next_start_takes_it_up(app, provider, session, how):
    command = "touch began; until [ -e go ]; do sleep 0.05; done; echo went # \x1b[2J"
    provider.script(Call("bash", command=command))
    session.send("prompt", text="Wait for me")
    wait((app.workspace / "began").exists)
    assert app.stop(how) == 0
    farewell = app.log.read_text().partition("still running")[2]
    assert "until [ -e go ]" in farewell and session.id in farewell and "\x1b" not in farewell
    (app.workspace / "go").touch()
    app.start()
    assert data_of("tool_result", session.finished())[0]["text"] == "went"
    app.stop(how)
    assert app.log.read_text().count("still running") == 1 and "Traceback" not in app.log.read_text()


def test_a_full_disk_refuses_with_503_until_there_is_room(app, session):
    command, tab = {"id": "1", "type": "configure", "thinking": "high"}, session.tab()
    resource.prlimit(app.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    refusals = [
        app.http.post(f"{session.path}/commands", json=command),
        app.http.post(f"{session.path}/artifacts", content=b"x" * 2**21),
        app.http.post("/api/sessions"),
    ]
    assert {(each.status_code, each.json()["error"]["code"]) for each in refusals} == {(503, "store_unavailable")}
    tab.send(**command)
    assert tab.until("error")["data"]["code"] == "store_unavailable" and len(session.events()) == 1
    resource.prlimit(app.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    session.send(**command)
    assert tab.until("configured")["seq"] == 2


def test_a_backup_of_a_running_server_is_restored_once_it_has_stopped(app, session):
    browser = app.device()
    assert app.command("backup", cold=True).returncode == 0
    [archive] = app.workspace.glob("moorage-*.tar.gz")
    later = app.session()
    refused = app.command("restore", archive.name)
    assert refused.returncode == 1 and "running" in refused.stderr and refused.stderr.count("\n") == 1
    app.stop()
    restored = app.command("restore", archive.name)
    [old] = app.root.glob("home.before-restore-*")
    assert restored.returncode == 0 and str(old) in restored.stdout
    app.start()
    assert app.get(session.path) and app.http.get(later.path).status_code == 404
    assert browser.get("/api/sessions").status_code == 401  # It may have been signed out since.


@pytest.mark.slow
def test_the_start_script_serves_the_callers_folder_reloads_and_opens_one_ticket(unstarted, request):
    app, clone = unstarted, unstarted.root / "a clone"
    for package in ("server", "web", "broker", "tools", "migrations", "scripts"):
        shutil.copytree(ROOT / package, clone / package)
    # In place of an installation, the clone's command runs the clone's code with this Python.
    (clone / "scripts" / "install").write_text("#!/bin/sh\n")
    (clone / ".venv" / "bin").mkdir(parents=True)
    (clone / ".venv" / "bin" / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (clone / ".venv" / "bin" / "python").chmod(0o755)
    entry = f"import sys\nsys.path.insert(0, {str(clone)!r})\nfrom server.cli.main import main\nmain()\n"
    (clone / ".venv" / "bin" / "moorage").write_text(entry)
    (app.workspace / "typer.py").write_text("raise SystemExit('loaded from the workspace')")
    app.env["PYTHONPATH"] = "."
    opened = fake_browser(app)

    with app.log.open("ab") as log:
        arguments = ("--reload", "--port", str(app.port))
        app.process = app.spawn(*arguments, program=clone / "scripts" / "start", stdout=log, stderr=log)
    request.addfinalizer(app.stop)  # Killing the supervisor would leave its server behind.
    app.wait_until_up()
    link = wait(opened.read_text).strip()
    browser = app.device(link)
    assert app.token not in link
    assert app.client().post("/signin/device", data={"ticket": link.partition("#ticket=")[2]}).status_code == 401
    assert browser.post("/api/sessions").json()["workspace"] == str(app.workspace)

    health = clone / "server" / "api" / "health.py"
    health.write_text(health.read_text().replace('"ok"', '"edited"'))
    wait(lambda: app.log.read_text().count("is running") == 2, 90)
    assert app.get("/healthz") == {"status": "edited"}
    [server] = psutil.Process(app.process.pid).children()
    assert app.stop() == 0 and not server.is_running() and opened.read_text().count("\n") == 1


def test_import_token_and_doctor_reach_a_server_of_another_home(shared_app, tmp_path):
    app, pi = shared_app, PiSession(shared_app.workspace)
    pi.user("From afar")
    (tmp_path / "pi.jsonl").write_bytes(bytes(pi))
    elsewhere = app.env | {"MOORAGE_HOME": str(tmp_path / "home"), "MOORAGE_TOKEN": app.token}

    def printed(*arguments):
        ended = app.command(*arguments, "--url", app.url, env=elsewhere)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    assert "1 imported" in printed("import", str(tmp_path / "pi.jsonl"))
    assert printed("token") == f"{app.url}/?token={app.token}\n"
    assert f"It answers the server at {app.url}." in printed("doctor")
