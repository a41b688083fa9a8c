import asyncio
import logging

import pytest
from pydantic import ValidationError

from broker.errors import ConflictError, NotFoundError, RequestError
from broker.models.model import Price
from broker.models.settings import ModelForm, ProviderForm

KEY = "sk-very-secret-0123456789"


@pytest.fixture
def server(site):
    return site({"/v1/models": {"data": [{"id": "a"}, {"id": "b"}]}})


@pytest.fixture
async def settings(machine, server):
    """With the provider `lab`, which has a key and a header."""
    await machine.start()
    await machine.settings.add(ProviderForm(name="Lab", base_url=server.url, key=KEY, headers={"X-Team": "red-secret"}))
    await machine.settled("lab")
    return machine.settings


async def test_an_added_provider_works_at_once_and_after_a_restart(machine, settings, server):
    view = await settings.provider("lab")
    assert (view.source, view.state, view.base_url, view.model_count) == ("settings", "ready", f"{server.url}/v1", 2)
    assert (view.key_origin, view.header_names) == ("settings", ["X-Team"])
    assert (server.visits[0].headers["authorization"], server.visits[0].headers["x-team"]) == (
        f"Bearer {KEY}",
        "red-secret",
    )
    await machine.start()
    assert (await machine.refs(), await machine.key()) == (["lab/a", "lab/b"], KEY)


async def test_secrets_are_in_no_file_view_or_log(caplog, machine, settings):
    caplog.set_level(logging.DEBUG)
    await settings.test("lab")
    views = [await settings.overview(), *await settings.models(), await machine.catalogue.inventory()]
    shown = repr([*views, ProviderForm(key=KEY)]) + caplog.text
    await machine.stop()
    stored = b"".join(path.read_bytes() for path in machine.home.rglob("*") if path.is_file())
    for secret in (KEY, "red-secret"):
        assert secret not in shown and secret.encode() not in stored
    assert (machine.home / "secrets.key").stat().st_mode & 0o777 == 0o600


async def test_a_change_that_leaves_secrets_blank_keeps_them(machine, settings, server):
    form = {"name": " Renamed ", "base_url": f"{server.url}/v1/", "key": "", "api": "", "headers": {"X-Team": ""}}
    assert (await settings.change("lab", ProviderForm.model_validate(form))).name == "Renamed"
    credentials = await machine.catalogue.credentials(await machine.catalogue.find("lab/a"))
    assert (credentials.key, credentials.headers) == (KEY, {"X-Team": "red-secret"})
    await settings.change("lab", ProviderForm(remove_key=True, headers={}))
    assert await machine.key() is None


@pytest.mark.parametrize(
    "given", [{}, {"key": "new"}, {"headers": {"X-Team": "new"}}, {"key": "new", "headers": {"X-Team": ""}}]
)
async def test_another_address_asks_for_every_secret_anew(settings, site, given):
    other = site({})
    form = ProviderForm(base_url=other.url, **given)
    for attempt in (lambda: settings.change("lab", form), lambda: settings.test_form(form, "lab")):
        with pytest.raises(RequestError) as raised:
            await attempt()
        assert raised.value.code == "key_needed"
    assert other.visits == []
    await settings.change("lab", ProviderForm(base_url=other.url, key="new", headers={}))
    await settings.refresh("lab")
    assert other.visits and "secret" not in repr(other.visits)


async def test_an_address_that_is_changed_in_the_database_does_not_get_the_key(machine, settings, site):
    other, record = site({}), (await machine.store.records("provider"))["lab"]
    await machine.store.put_record("provider", "lab", record | {"base_url": other.url})
    await machine.start()
    assert (await machine.settings.test("lab")).cause == "key" and other.visits == []


@pytest.mark.parametrize("fate", [None, "ab" * 32, "garbage"])
async def test_a_lost_key_file_is_a_problem_that_restoring_it_or_the_key_mends(machine, settings, fate):
    path = machine.home / "secrets.key"
    backup = path.read_text()
    path.write_text(fate) if fate else path.unlink()
    await machine.start()
    view = await machine.settings.provider("lab")
    assert view.state == "unusable" and "secrets.key was lost or replaced" in view.problems[0]
    with pytest.raises(RequestError, match="Enter it again"):
        await machine.settings.change("lab", ProviderForm(name="Other"))

    lost = path.read_text()
    path.write_text(backup)
    assert await machine.key() == KEY
    path.write_text(lost)
    await machine.settings.change("lab", ProviderForm(key="again"))
    assert await machine.key() == "again"


async def test_a_key_from_the_environment_is_shared_only_with_its_own_address(machine, server, site):
    await machine.start({"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{server.url}/v1"})
    other = site({})
    assert (
        await machine.settings.add(ProviderForm(preset="openai", base_url=server.url))
    ).key_origin == "OPENAI_API_KEY"
    moved = await machine.settings.change("openai", ProviderForm(base_url=other.url))
    await machine.settings.test("openai")
    assert moved.key_origin is None and other.visits and KEY not in repr(other.visits)


async def test_litellm_is_not_left_to_find_a_key_for_a_typed_address(machine, nowhere):
    await machine.start()
    await machine.settings.add(ProviderForm(id="far", api="litellm", base_url=nowhere, model="groq/m"))
    assert await machine.key("far/groq/m") == "none"


@pytest.mark.parametrize(
    ("typed", "key"),
    [(f" {KEY}\r\n", KEY), (f"Bearer {KEY}", KEY), (f'"{KEY}"', KEY), ("!id", "!id"), ("$HOME", "$HOME")],
)
async def test_a_typed_key_is_tidied_and_never_run(machine, server, typed, key):
    await machine.start({"HOME": "/somewhere"})
    await machine.settings.add(ProviderForm(base_url=server.url, key=typed, model="a"))
    assert await machine.key() == key


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"preset": "anthropic"}, "needs a key"),
        ({"preset": "unheard-of"}, "no preset"),
        ({"preset": "azure", "key": KEY}, "address is missing"),
        ({"base_url": f"https://me:{KEY}@a.example"}, "must not hold a password"),
        ({"base_url": "https://a.example", "key": f"{KEY}…"}, "other than plain ASCII"),
        ({"base_url": "https://a.example", "headers": {"A": f"{KEY}\r\nB: c"}}, "line break"),
        ({"base_url": "https://a.example", "id": "tour"}, "already"),
    ],
)
async def test_a_bad_form_is_refused_and_saves_nothing(machine, form, cause):
    await machine.start()
    with pytest.raises(RequestError, match=cause) as raised:
        await machine.settings.add(ProviderForm(**form))
    assert KEY not in raised.value.message and (await machine.settings.overview()).providers == []


async def test_providers_added_side_by_side_get_ids_of_their_own(machine, server):
    machine.write(vllm={"baseUrl": server.url, "models": ["m"]})
    await machine.start()
    form = ProviderForm(preset="vllm", base_url=server.url)
    added = await asyncio.gather(machine.settings.add(form), machine.settings.add(form))
    assert [view.id for view in added] == ["vllm-2", "vllm-3"]
    with pytest.raises(ConflictError, match=r"set in models\.json"):
        await machine.settings.remove("vllm")


async def test_stars_the_default_and_the_thinking_level_are_kept(machine, settings):
    await settings.put_model("lab", ModelForm(id="c"))
    await asyncio.gather(settings.star("lab/a"), settings.star("lab/c"), settings.set_default("lab/b"))
    await settings.star("lab/c", False)
    await settings.set_thinking("xhigh")
    catalogue = await machine.start()
    views = [(it.id, it.default, it.starred, it.scoped) for it in await machine.settings.models("lab")]
    assert views == [("b", True, False, True), ("a", False, True, True), ("c", False, False, False)]
    assert catalogue.default_thinking == "xhigh"
    with pytest.raises(RequestError, match="no such model"):
        await machine.settings.set_default("lab/z")

    await machine.start(default_model="lab/a")
    assert (await machine.settings.overview()).model == "lab/a"
    with pytest.raises(ConflictError, match="MOORAGE_MODEL"):
        await machine.settings.set_default("lab/b")


async def test_what_is_typed_about_a_model_comes_first_until_it_is_removed(machine, settings):
    fields = {"id": "b", "name": "", "context_window": "9000", "vision": "off", "input_price": "1", "output_price": 2}
    form = ModelForm.model_validate(fields)
    await settings.put_model("lab", form)
    model = await (await machine.start()).find("lab/b")
    assert (model.name, model.context_window, model.vision, model.price) == ("b", 9000, False, Price(1, 2, 1, 1))
    assert {view.id: view.typed for view in await machine.settings.models()} == {"a": None, "b": form}
    await machine.settings.remove_model("lab", "b")
    assert (await machine.catalogue.find("lab/b")).price is None
    with pytest.raises(ValidationError, match="both input and output"):
        ModelForm(id="b", input_price=1)


async def test_removing_a_provider_leaves_nothing_of_it(machine, settings):
    await settings.put_model("lab", ModelForm(id="c"))
    await settings.star("lab/c")
    await settings.set_default("lab/b")
    await settings.remove("lab")
    kinds = ("provider", "model_list", "model_preferences")
    assert "lab" not in repr([await machine.store.records(kind) for kind in kinds])
    with pytest.raises(RequestError, match="no provider lab"):
        await machine.catalogue.find("lab/a")
    with pytest.raises(NotFoundError):
        await settings.remove("lab")


async def test_at_the_limits_only_a_new_provider_or_model_is_refused(settings, server, monkeypatch):
    for limit in ("MAX_PROVIDERS", "MAX_TYPED_MODELS"):
        monkeypatch.setattr(f"broker.models.settings.settings.{limit}", 1)
    with pytest.raises(ConflictError, match="The limit of 1 providers"):
        await settings.add(ProviderForm(name="Second", base_url=server.url))
    assert (await settings.change("lab", ProviderForm(name="Renamed"))).name == "Renamed"
    for _ in range(2):
        await settings.put_model("lab", ModelForm(id="c"))
    with pytest.raises(ConflictError, match="The limit of 1 models"):
        await settings.put_model("lab", ModelForm(id="d"))
    await settings.remove_model("lab", "c")
    await settings.put_model("lab", ModelForm(id="d"))
