import shutil
import zipfile
from io import BytesIO

import pytest

from tests.support.server import Moorage
from tests.support.skills import put_skill, skill_text, zip_of


class Skills:
    def __init__(self, app):
        self.app, self.own, self.shared = app, app.root / "mine", app.root / "ours"

    def __call__(self, method, path, status=200, **request):
        response = self.app.http.request(method, f"/api/skills{path}", **request)
        assert response.status_code == status, response.text
        is_json = response.content and response.headers["content-type"] == "application/json"
        return response.json() if is_json else response

    def listed(self, **query):
        return {skill["name"]: skill for skill in self("GET", "", params=query)["skills"]}

    def versions(self, name):
        return self("GET", "/versions", params={"name": name})["versions"]

    def restore(self, version):
        return self("POST", f"/versions/{version['id']}/restore")


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider):
    """With the folders moved and a bound lowered. The browser's tests use the defaults."""
    with Moorage(root := tmp_path_factory.mktemp("skills"), shared_provider) as app:
        app.env |= {"MOORAGE_USER_SKILLS_DIR": str(root / "mine"), "PI_WEBUI_SHARED_SKILLS_DIR": str(root / "ours")}
        app.env["MOORAGE_SKILL_MAX_FILES"] = "5"
        yield app.start()


@pytest.fixture
def api(shared_app):
    api = Skills(shared_app)
    yield api
    for folder in (api.own, api.shared, shared_app.root / "user/.pi", shared_app.home / "skill-records"):
        shutil.rmtree(folder, ignore_errors=True)


def problems(skill):
    return " ".join(f"{each['level']}: {each['message']}" for each in skill["problems"])


def test_the_list_shows_tools_problems_and_clashes(api, tmp_path):
    put_skill(api.own, "menu", "allowed-tools: Glob, Bash(ls:*), Bash(pwd), Teleport, Read(../a)")
    put_skill(api.own, "Bad Name"), put_skill(api.shared, "menu"), put_skill(tmp_path / ".agents/skills", "project")
    listed = api.listed(workspace=str(tmp_path))
    assert listed["menu"]["tools"] == ["find", "bash"] and listed["project"]["tools"] is None
    assert all(word in problems(listed["menu"]) for word in ("Teleport", "Read(../a)", "hides the shared"))
    assert "error:" in problems(listed["Bad Name"]) and not listed["Bad Name"]["runnable"]
    assert "project" not in api.listed() and listed["writing-skills"]["source"] == "builtin"
    assert [(each["source"], each["shadowed_by"]) for each in api("GET", "")["shadowed"]] == [("shared", "user")]


def test_the_settings_move_the_folders_and_the_bounds(api):
    put_skill(api.own, "a"), put_skill(api.shared, "b")
    for name in "cdef":
        put_skill(api.app.root / "user/.pi/skills", name)
    sources = {name: each["source"] for name, each in api.listed().items() if each["source"] != "builtin"}
    assert sources == {"a": "user"} | dict.fromkeys("bcde", "shared")
    assert "limit of 5" in api("GET", "")["notes"][0] and "limit of 5" in api.app.http.get("/skills").text


def test_every_kind_of_skill_has_a_page(api):
    schema = "parameters: {properties: {size: {anyOf: [{type: integer}, {type: 'null'}]}, free: true}}"
    put_skill(api.own, "menu", schema), put_skill(api.shared, "menu", schema), put_skill(api.own, "cracked", "a: [")
    put_skill(api.own, "wide").write_text(skill_text("wide"), "utf-16")
    pages = {
        "/skills": "It hides the shared skill",
        "/skills/new": "Create",
        "/skills/user/menu": "As in the file",
        "/skills/shared/menu": "Copy to edit",
        "/skills/builtin/writing-skills": "Read-only",
        "/skills/user/cracked": "Fix the raw file first",
        "/skills/user/wide": "Save it as UTF-8",
        "/complete/skills": 'data-name="size" data-type="integer"',
    }
    for path, text in pages.items():
        assert text in api.app.http.get(path).text, path
    assert api.app.http.get("/skills/user/none").status_code == 404


def test_validating_turns_fields_into_a_file_and_saves_nothing(api):
    fields = {"name": "menu", "description": "Rule: eat", "allowed_tools": ["teleport"], "body": "Eat."}
    draft = api("POST", "/validate", json={"fields": fields})
    assert api("POST", "/validate", json={"content": draft["content"]}) == draft
    assert draft["fields"] == fields | {"parameters": None} and problems(draft).startswith("warning: There is no tool")
    assert "error:" in problems(api("POST", "/validate", json={"fields": fields | {"name": "A b"}}))
    assert not api.own.exists()


def test_a_save_keeps_the_file_s_own_ways_and_quotes_what_needs_it(api):
    file = put_skill(api.own, "menu")
    text = skill_text("menu", "# Ours\nlicense: MIT", description="Rule: eat")
    file.write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    expected = ("\ufeff" + text).replace("Rule: eat", '"Rule: eat"').replace("\n", "\r\n")
    assert api("GET", "/user/menu")["content"] == text
    assert not api("PUT", "/user/menu", json={"content": text})["problems"] and file.read_bytes() == expected.encode()
    api("PUT", "/user/menu", json={"fields": {"body": "Eat."}})
    assert file.read_bytes() == expected.replace("Do it.", "\r\nEat.").encode()


def test_a_change_made_elsewhere_is_noticed(api):
    save = {"fields": {"description": "Mine"}, "version": ""}
    version = api("PUT", "/user/menu", json=save)["version"]
    assert api("PUT", "/user/menu", 409, json=save)["error"]["code"] == "exists"
    file = put_skill(api.own, "menu", description="Theirs")
    assert api("PUT", "/user/menu", 409, json=save | {"version": version})["error"]["code"] == "changed_elsewhere"
    assert "Theirs" in file.read_text()
    api("PUT", "/user/menu", json=save | {"version": api("GET", "/user/menu")["version"]})


@pytest.mark.parametrize(
    ("name", "content", "hint"),
    [
        ("menu", "Just text", "description"),
        ("menu", "---\nname: menu\n", "closing"),
        ("menu", skill_text("other"), "names the skill other"),
        ("menu", skill_text("menu", body="x" * 240_000), "over 240,000"),
        ("%2E%2E", "---\ndescription: d\n---\n", "not a skill's name"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_save_is_refused_and_loses_nothing(api, name, content, hint):
    file = put_skill(api.own, "menu")
    assert hint in api("PUT", f"/user/{name}", 400, json={"content": content})["error"]["message"]
    assert file.read_text() == skill_text("menu") and not api.versions("menu")


def test_a_rename_takes_files_versions_and_the_disabled_mark_along(api):
    (put_skill(api.own, "menu").parent / "a.txt").write_text("a")
    put_skill(api.own, "taken"), put_skill(api.own, "Bad Name")
    api("PATCH", "/user/menu", json={"disabled": True})
    api("PUT", "/user/menu", 409, json={"fields": {"name": "taken"}, "rename": True})
    renamed = api("PUT", "/user/menu", json={"fields": {"name": "food", "body": "Eat."}, "rename": True})
    assert renamed["disabled"] and renamed["files"] == [{"path": "a.txt", "size": 1}] and "menu" not in api.listed()
    restored = api.restore(api.versions("food")[0])
    assert (restored["name"], restored["body"]) == ("food", "Do it.")
    assert api("PUT", "/user/Bad Name", json={"fields": {"name": "good"}, "rename": True})["runnable"]


def test_a_read_only_skill_is_viewed_disabled_and_copied_but_never_written(api, shared_session):
    folder = put_skill(api.shared, "team", "license: MIT").parent
    (folder / "run.sh").write_text("true")
    (folder / "run.sh").chmod(0o755)
    (folder / "leak").symlink_to(api.app.home / "models.json")
    assert api("GET", "/shared/team/files/run.sh").text == "true"
    api("GET", "/shared/team/files/leak", 400)
    api("DELETE", "/user/team", 404), api("DELETE", "/shared/team", 405), api("PUT", "/user/team/files/a", 404)
    assert not api("PATCH", "/shared/team", json={"disabled": True})["runnable"]
    command = {"id": "1", "type": "prompt", "text": "/team"}
    assert "disabled" in api.app.http.post(f"{shared_session.path}/commands", json=command).json()["error"]["message"]
    copy = api("POST", "/shared/team/copy", 201, json={"name": "ours"})
    assert copy["content"] == skill_text("ours", "license: MIT") and copy["files"] == [{"path": "run.sh", "size": 4}]
    assert (api.own / "ours/run.sh").stat().st_mode & 0o100 and len(list(folder.iterdir())) == 3
    api("POST", "/shared/team/copy", 409, json={"name": "ours"})


def test_two_skills_of_one_name_are_told_apart_by_their_folders(api):
    shutil.copytree(put_skill(api.own, "menu").parent, api.own / "menu copy")
    api("DELETE", "/user/menu", 204, params={"folder": api("GET", "")["shadowed"][0]["folder"]})
    assert [each.name for each in api.own.iterdir()] == ["menu"]


def test_other_files_are_written_read_deleted_and_brought_back(api):
    put_skill(api.own, "menu")
    path = "/user/menu/files/notes/a b.html"
    version = api("PUT", path, content=b"<b>\xff")["version"]
    got = api("GET", path)
    assert (got.content, got.headers["etag"]) == (b"<b>\xff", f'"{version}"')
    assert got.headers["content-disposition"].startswith("attachment")
    api("PUT", path, content=b"two", params={"version": version})
    api("PUT", path, 409, content=b"three", params={"version": version})
    api("DELETE", path, 204), api("GET", path, 404)
    api.restore(api.versions("menu")[0])
    assert api("GET", path).content == b"two"
    for bad in ("%2E%2E/a", "%2Fa", "skill.md", "a%00", "notes", "notes/a b.html/c", "x" * 300):
        api("PUT", f"/user/menu/files/{bad}", 400, content=b"x")


def test_a_deleted_skill_comes_back_whole_and_versions_are_bounded(api):
    (put_skill(api.own, "menu").parent / "a.txt").write_text("a")
    for number in range(50):
        put_skill(api.app.home / "skill-records/versions/menu", f"{10**18 + number}-changed")
    for number in (50, 51):
        api("PUT", "/user/menu", json={"fields": {"body": f"Body {number}"}})
    api("DELETE", "/user/menu", 204), api("GET", "/user/menu", 404)
    versions = api.versions("menu")
    assert [each["kind"] for each in versions] == ["deleted"] + ["changed"] * 49
    assert "Body 50" in api("GET", f"/versions/{versions[1]['id']}").text
    restored = api.restore(versions[0])
    assert restored["body"] == "Body 51" and restored["files"] == [{"path": "a.txt", "size": 1}]
    assert api.restore(versions[1])["body"] == "Body 50"


def test_deleting_a_linked_skill_removes_only_the_link(api, tmp_path):
    file = put_skill(tmp_path / "a", "menu")
    put_skill(tmp_path / "b", "inner"), api.own.mkdir()
    (api.own / "menu").symlink_to(file.parent), (api.own / "group").symlink_to(tmp_path / "b")
    api("DELETE", "/user/menu", 204), api("DELETE", "/user/inner", 400)
    assert file.exists() and "menu" not in api.listed() and "inner" in api.listed()


def test_a_skill_goes_out_and_comes_in_as_a_zip(api):
    (put_skill(api.own, "menu").parent / "a.txt").write_text("a")
    data = api("GET", "/user/menu/export").content
    assert zipfile.ZipFile(BytesIO(data)).namelist() == ["menu/SKILL.md", "menu/a.txt"]
    api("POST", "/import", 409, content=data)
    assert api("POST", "/import?name=food", 201, content=data)["content"] == skill_text("food")
    assert not api("POST", "/import?replace=true", 201, content=zip_of({"SKILL.md": skill_text("menu")}))["files"]
    assert api.restore(api.versions("menu")[0])["files"]
    for bad in ({"SKILL.md": "---\n"}, {"SKILL.md": "No name"}, {"SKILL.md": skill_text("x"), "a": "", "a/b": ""}):
        api("POST", "/import", 400, content=zip_of(bad))
    assert api("POST", "/import", 400, content=zip_of({"SKILL.md": skill_text("A b")}))["error"]["code"] == "unnamed"
    assert sorted(each.name for each in api.own.iterdir()) == ["food", "menu"]
