"""The ways to a first model that need no page, through the real server."""

import json
import socket

import pytest

from tests.support.folders import live_contents
from tests.support.provider import Call, Fail, Say, Think
from tests.support.server import data_of


@pytest.fixture
def empty(unstarted):
    (unstarted.home / "models.json").unlink()
    del unstarted.env["MOORAGE_MODEL"]
    return unstarted


def written(app):
    return b"".join([app.log.read_bytes(), *live_contents(app.home).values()])


@pytest.mark.parametrize(
    ("key", "address", "api"),
    [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "anthropic-messages"),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL", "openai-responses"),
        pytest.param("GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", "google-generative-ai", marks=pytest.mark.slow),
    ],
)
def test_a_key_in_the_environment_is_enough_and_is_written_nowhere(empty, provider, key, address, api):
    empty.env |= {key: provider.key, address: provider.base_url(api)}
    provider.listed = []
    provider.script([Think("A plan."), Call("bash", command="env")], Say("Done."), Fail(401, f"No: {provider.key}"))
    session = empty.start().session()
    events = session.ask("Look around")
    [end] = data_of("turn_ended", events)
    assert end["reason"] == "done", end
    assert all(answer["cost"] for answer in data_of("assistant_message", events))
    assert address in provider.requests[-1].text and provider.key not in provider.requests[-1].text
    assert "key" in data_of("turn_ended", session.ask("Again"))[0]["message"]
    empty.stop()
    assert provider.key.encode() not in written(empty)


def test_pis_setup_works_beside_a_provider_that_hangs(empty, provider):
    pi = empty.root / "user" / ".pi" / "agent"
    pi.mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        silent = {"baseUrl": f"http://127.0.0.1:{hanging.getsockname()[1]}/v1", "api": "openai-completions"}
        login = {"type": "oauth", "access": "oauth-access", "refresh": "oauth-refresh", "expires": 1}
        files = {
            "auth": {"anthropic": {"type": "api_key", "key": f"!echo {provider.key}"}, "openai-codex": login},
            "models": {"providers": {"ollama": silent | {"apiKey": "ollama"}, "anthropic": {"baseUrl": provider.url}}},
            "settings": {
                "lastChangelogVersion": "1.10.0",
                "defaultProvider": "anthropic",
                "defaultModel": "claude-sonnet-5",
                "defaultThinkingLevel": "xhigh",
                "packages": [{"source": "npm:pi-skills"}],
                "compaction": {"enabled": True},
            },
        }
        for name, content in files.items():
            (pi / f"{name}.json").write_text(json.dumps(content, indent=2))
        assert "anthropic/claude-sonnet-5" in json.dumps(empty.start().get("/api/models"))
        assert data_of("turn_ended", empty.session().ask("Hello"))[0]["reason"] == "done"
        assert empty.stop() == 0
    sent = provider.requests[0]
    assert (sent.model, sent.body["output_config"]) == ("claude-sonnet-5", {"effort": "xhigh"})
    assert provider.key.encode() not in written(empty) and b"oauth-" not in written(empty)
