"""A home that a release made opens whole in this version."""

import json
import zlib
from contextlib import contextmanager
from datetime import date, datetime

import pytest

from broker.store import backup
from tests.release import postgres, releases
from tests.release.releases import RELEASES, VERSION
from tests.release.setting_up import SECRET
from tests.support import pi
from tests.support.cluster import Machines
from tests.support.provider import Call, Provider, Say
from tests.support.server import DEVICE, Moorage, Session, data_of

SPENDING_DAYS = 3660
# Other tests show that this version opens its own data.
each_release = pytest.mark.parametrize(
    "release", [pytest.param(it, id=it.name, marks=[pytest.mark.slow] * (it.name == VERSION)) for it in RELEASES]
)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def opened(request, tmp_path_factory):
    """The server on that home, and what the release itself said of it. The tests that change it come last."""
    with opening(request.param, tmp_path_factory.mktemp("released")) as opened:
        yield opened


@contextmanager
def opening(release, root, *, on_postgres=False, as_restored=False, prepare=lambda app: None):
    facts = releases.read(release, "facts.json", root)
    with Provider() as provider, Moorage(root, provider) as app:
        releases.with_stored_provider_alone(app)
        assert app.launch_command("restore", str(release / "home.tar.gz")).wait(90) == 0, app.log.read_text()
        if not as_restored:
            backup.clear_restored_mark(app.home)  # The home is then as the release left it.
        releases.move_files(app.home, root)
        if on_postgres:
            (app.home / "moorage.db").unlink()
            app.env["MOORAGE_DATABASE_URL"] = postgres.restore(release, root)
        else:
            releases.move(app.home, root)
        for name, text in facts["workspace"].items():
            (app.workspace / name).write_text(text)
        releases.use_token(app, facts["secrets"]["token"])
        prepare(app)
        yield app.start(), facts | {"folder": release}
        assert "Traceback" not in app.log.read_text()
    assert not (provider.refused or provider.wrong_keys)


def session_of(opened, part):
    app, facts = opened
    return Session(app, facts["sessions"][part])


def as_far_as(known, present):
    """`present` without the fields that were added since `known` was written."""
    if isinstance(known, dict) and isinstance(present, dict):
        return {key: as_far_as(known[key], value) for key, value in present.items() if key in known}
    if isinstance(known, list) and isinstance(present, list) and len(known) == len(present):
        return list(map(as_far_as, known, present))
    return present


def test_events_and_records_read_back(opened):
    app, facts = opened
    events = {f"{part} {it['seq']}": it for part in facts["sessions"] for it in session_of(opened, part).events()}
    assert as_far_as(facts["events"], events) == facts["events"]
    session_of(opened, "waiting").until("recovered")
    for address, known in facts["answers"].items():
        assert as_far_as(known, app.get(address)) == known, address
    days = {it["day"]: it for it in app.get("/api/spending", days=SPENDING_DAYS)["days"]}
    today = datetime.now().astimezone().date()
    listed = {
        day: it for day, it in facts["days"].items() if 0 <= (today - date.fromisoformat(day)).days < SPENDING_DAYS - 1
    }
    assert as_far_as(listed, days) == listed
    found = {it["id"] for it in app.get("/api/sessions", q="zurich")["sessions"]}
    assert found == {facts["sessions"]["worked"], facts["sessions"]["forked"]}


def test_its_cookie_opens_nothing_and_a_later_sign_in_still_holds(opened):
    app, facts = opened
    secrets = facts["secrets"]
    if cookie := secrets.get("cookie"):  # Other servers on the host may have seen it.
        name = f"moorage-{zlib.crc32(f'127.0.0.1:{app.port}'.encode()):08x}"
        for headers in ({"Cookie": f"{name}={cookie}"}, {DEVICE: cookie}):
            assert app.client(**headers).get("/api/sessions").status_code == 401
        assert app.get("/api/devices")["devices"] == []
    else:
        assert app.client(**{DEVICE: secrets["device"]}).get("/api/sessions").status_code == 200


def test_a_browser_gets_every_page(opened):
    app, facts = opened
    phone = app.device()
    pages = {"/": "Tea", "/skills": "Tidies a recipe.", "/settings": "Lab model", "/settings/modes": "cp"}
    shown = {
        "worked": "I copied the <strong>recipe</strong>",
        "forked": "Gentler.",
        "steered": "The kettle is on strike.",
        "imported": "<strong>too small</strong>",
        "waiting": "Green or black?",
    }
    for address, words in (pages | {f"/s/{facts['sessions'][part]}": it for part, it in shown.items()}).items():
        assert words in phone.get(address).raise_for_status().text, address
    worked = session_of(opened, "worked")
    [picture] = data_of("user_message", worked.events())[0]["attachments"]
    assert phone.get(f"{worked.path}/artifacts/{picture['name']}").content.startswith(pi.png()[:24])


def test_its_secret_is_masked_and_what_was_set_up_is_listed(opened):
    app, facts = opened
    if "/api/secrets" not in facts["answers"]:
        pytest.skip("That release had none of these.")
    session = app.session()
    session.send("shell", command=f"echo {SECRET.upper()} | tr A-Z a-z")
    assert data_of("job_ended", session.until("job_ended"))[0]["output"] == "[secret:CADDY]\n"
    pages = {
        "/schedules": "Descale",
        "/webhooks": "Read the order",
        "/settings/trust": "ls pantry",
        "/settings/notifications": "Notes",
        "/settings/extensions": "sea",
    }
    for address, words in (pages | {f"/s/{id}": id for id in facts["sessions"].values()}).items():
        assert words in app.http.get(address).raise_for_status().text, address


def test_its_export_imports(opened):
    app, facts = opened
    export = (facts["folder"] / "export.jsonl").read_text().replace(releases.MADE_IN, str(app.root))
    copy = Session(app, app.http.post("/api/sessions/import", content=export).raise_for_status().json()["id"])
    for kind in ("assistant_message", "tool_result"):
        assert len(data_of(kind, copy.events())) == len(data_of(kind, session_of(opened, "worked").events())) > 0
    assert "Gentler." in app.http.get(f"/s/{copy.id}").text


def test_the_turn_that_waited_goes_on_with_the_stored_key(opened):
    session, provider = session_of(opened, "waiting"), opened[0].provider
    [question] = data_of("question", session.events())
    session.send("answer", question=question["question"], value="Black")
    assert [it["reason"] for it in data_of("turn_ended", session.finished(2))] == ["done", "done"]
    assert provider.requests[-1].headers["authorization"] == f"Bearer {provider.key}"
    assert all(words in provider.requests[-1].text for words in ("answered: Black", "And a biscuit"))


def test_sessions_go_on_with_their_skill_and_rule_and_rewind_to_a_released_checkpoint(opened):
    app, session = opened[0], session_of(opened, "worked")
    for part in ("steered", "forked", "imported"):
        assert data_of("turn_ended", session_of(opened, part).ask("Go on"))[-1]["reason"] == "done"
    session.send("configure", mode="ask")
    app.provider.script(Call("bash", command="cp tea.txt coffee.txt"), Say("Again."))
    [result] = data_of("tool_result", session.ask("/tidy once more"))
    assert not result["is_error"] and "Keep each step to one line." in json.dumps(app.provider.requests[-1].body)

    events = session.events()
    session.send("rewind", seq=next(it["seq"] for it in events if it["type"] == "user_message"), files=True)
    session.until("restored", after=events[-1]["seq"])
    assert [path.name for path in app.workspace.iterdir()] == ["tea.txt"]


@each_release
def test_its_postgres_database_reads_back_and_goes_on_too(release, tmp_path):
    with opening(release, tmp_path, on_postgres=True) as opened:
        test_events_and_records_read_back(opened)
        test_the_turn_that_waited_goes_on_with_the_stored_key(opened)


@each_release
def test_its_backup_is_restored_and_starts_nothing(release, tmp_path):
    with opening(release, tmp_path, as_restored=True) as opened:
        session = session_of(opened, "waiting")
        assert "restored from a backup" in data_of("turn_ended", session.events())[-1]["message"]
        assert opened[0].get(session.path)["status"] == "idle" and not opened[0].provider.requests


@each_release
def test_its_home_migrates_into_a_cluster_and_needs_its_key_file_no_more(release, tmp_path):
    def migrate(app):
        app.env |= machines.settings(releases.MACHINE)
        original = (app.home / "moorage.db").read_bytes()
        done = app.command("migrate")
        assert done.returncode == 0 and "cannot read" not in done.stdout, done.stdout + done.stderr
        assert (app.home / "moorage.db").read_bytes() == original
        (app.home / "secrets.key").unlink()

    with Machines(tmp_path, None) as machines, opening(release, tmp_path, prepare=migrate) as opened:
        for rule in opened[1]["answers"]["/api/permissions"]["rules"]:
            rule["workspace"] = f"{releases.MACHINE}:{rule['workspace']}"
        test_events_and_records_read_back(opened)
        test_the_turn_that_waited_goes_on_with_the_stored_key(opened)
        test_sessions_go_on_with_their_skill_and_rule_and_rewind_to_a_released_checkpoint(opened)
