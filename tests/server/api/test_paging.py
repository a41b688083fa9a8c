from server.api import paging
from server.api.paging import Page
from tests.support.provider import Call, Say


def test_pages_hold_every_entry_of_every_list_once(monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    pages = [(page.of("abcd"), page.of("xyz"), page.next_offset("xyz", "abcd")) for page in (Page(0), Page(2))]
    assert pages == [(["a", "b"], ["x", "y"], 2), (["c", "d"], ["z"], None)]


def test_changed_files_and_running_programs_are_listed_from_an_offset(shared_app, shared_provider, tmp_path):
    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script(Call("bash", command="touch a b c"), Say("Done."))
    session.ask("Make three")
    [turn] = shared_app.get(f"{session.path}/changes")["turns"]
    for route in ("changes", f"rewind/{turn}"):
        page = shared_app.get(f"{session.path}/{route}", offset=1)
        assert ([file["path"] for file in page["files"]], page["next_offset"]) == (["b", "c"], None)
    assert shared_app.get("/api/running", offset=paging.PAGE_SIZE) == {"running": [], "next_offset": None}
    assert shared_app.http.get("/api/running?offset=-1").status_code == 422
