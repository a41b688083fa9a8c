import threading
from contextlib import suppress
from pathlib import Path

import httpx2
from PIL import Image

from tests.support.git import commit, git, repository
from tests.support.waiting import wait


def test_a_merge_finishes_although_the_server_is_killed_among_its_files(unstarted, tmp_path):
    began, go_on = tmp_path / "began", tmp_path / "go-on"
    slow = f"touch {began}; until [ -e {go_on} ]; do sleep 0.05; done; cat"
    (tmp_path / "gitconfig").write_text(f'[filter "slow"]\nsmudge = "{slow}"\n')
    app = unstarted
    app.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    app.start()
    repository(app.workspace, **{".gitattributes": "m filter=slow\n"})
    session = app.session(worktree=True)
    commit(Path(app.get(session.path)["workspace"]), a="a\n", m="m\n", z="z\n")

    def merge():
        with suppress(httpx2.TransportError):
            app.http.post(f"{session.path}/git/merge", json={})

    (asking := threading.Thread(target=merge)).start()
    wait(began.exists)
    app.crash()
    go_on.touch()
    asking.join()
    wait(lambda: git(app.workspace, "rev-list", "--count", "main") == "2")
    assert ((app.workspace / "z").read_text(), git(app.workspace, "status", "--porcelain")) == ("z\n", "")
    app.start()
    assert app.http.post(f"{session.path}/git/merge", json={}).status_code == 200
    assert app.get(f"{session.path}/git")["base"] == {"name": "main", "ahead": 0, "behind": 0}


def test_a_picture_and_a_file_with_crlf_are_compared_with_the_last_commit(shared_app, tmp_path):
    session = shared_app.session(workspace=str(tmp_path))
    page = f"/s/{session.id}/git"
    assert shared_app.http.get(f"{session.path}/git").json()["error"]["code"] == "no_repository"
    assert shared_app.http.get(page).text == ""
    Image.new("RGB", (2, 2), "red").save(tmp_path / "logo.png")
    repository(tmp_path, notes="one\ntwo\n")
    (tmp_path / "notes").write_bytes(b"one\r\nthree\r\n")
    notes, logo = git(tmp_path, "rev-parse", ":notes", ":logo.png").split()
    assert shared_app.http.get(f"{page}/diff", params={"path": "notes", "old": notes}).text.count("<ins") == 1
    for blob in (logo, "working1-2"):
        picture = shared_app.http.get(f"{page}/pictures/{blob}", params={"name": "logo.png"})
        assert picture.content == (tmp_path / "logo.png").read_bytes()
