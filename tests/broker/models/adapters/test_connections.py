"""Loading, connections, silence, and where keys go."""

import asyncio
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from broker.models.adapters import Adapters
from broker.models.exchange import Credentials, ModelReply
from tests.support.provider import APIS, Drop, Fail, Hold, Provider, Raw, Say
from tests.support.provider.client import Client, outline
from tests.support.waiting import eventually


@pytest.mark.slow
def test_sdks_load_on_first_use_and_never_on_the_loop():
    program = """
        import asyncio, sys, threading
        from broker.models.adapters import Adapters
        from tests.support.provider import APIS, Fail, Provider
        from tests.support.provider.client import Client

        def watch(event, details):
            if event == "import" and threading.current_thread() is threading.main_thread():
                imported.add(details[0])

        async def main():
            adapters = Adapters()
            with Provider() as provider:
                clients = [Client(adapters, provider, api) for api in APIS * 2]
                await asyncio.to_thread(print, {"openai", "anthropic", "litellm", "httpx2"} & set(sys.modules))
                sys.addaudithook(watch)
                print({reply.stop for reply in await asyncio.gather(*(client.ask() for client in clients))})
                print({(await client.ask(Fail(500, "no"))).kind for client in clients})
                print(imported & set(sys.modules))
                await adapters.close()

        imported = set()
        asyncio.run(main())
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["set()", "{'end'}", "{'server'}", "set()"], "")


async def test_a_connection_is_used_again(client, provider):
    for _ in range(3):
        await client.ask()
    assert provider.connections == 1


async def test_a_kept_connection_that_the_server_closes_costs_no_error(connect):
    answer = b'data: {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}\n\n'

    async def answer_once(reader, writer):
        await reader.readuntil(b'"include_usage":true}}')
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(answer), answer))
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(answer_once, "127.0.0.1") as server:
        client = connect("openai-completions", base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        assert [outline(await client.ask()) for _ in range(3)] == [["ok"]] * 3
        await client.adapters.close()


async def test_many_answers_stream_at_once(connect, provider):
    release = threading.Event()
    provider.otherwise = lambda request: [Say("begun"), Hold(release)]
    clients = [connect(api) for api in APIS * 10]
    asking = asyncio.gather(*(client.ask() for client in clients))
    await eventually(lambda: all(client.deltas for client in clients), 120)
    release.set()
    assert [outline(reply) for reply in await asking] == [["begun"]] * 40


@pytest.mark.parametrize("begun", [True, False])
async def test_cancelling_hangs_up(client, provider, begun):
    asking = asyncio.create_task(client.ask([Say("So far")] * begun + [Hold(threading.Event())]))
    await eventually(lambda: client.deltas if begun else provider.requests, 120)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    await eventually(lambda: provider.hangups == 1)
    assert outline(await client.ask()) == ["ok"]


async def test_cancelling_one_first_request_leaves_the_others_their_adapter(connect):
    first, second = (asyncio.create_task(connect("openai-responses").ask()) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert outline(await second) == ["ok"]


async def test_a_stream_that_goes_silent_is_stalled_and_closed(client, provider):
    await client.ask()  # the first request through litellm is slow
    client.adapters = Adapters(stall_seconds=1)
    failure = await client.ask([Say("So far"), Hold(threading.Event())])
    assert (failure.kind, failure.message) == ("stalled", "lab went silent: Nothing came for 1 s.")
    await eventually(lambda: provider.hangups == 1)
    await client.adapters.close()


async def test_the_first_token_is_waited_for_three_times_as_long(provider):
    client = Client(Adapters(stall_seconds=0.1), provider, "openai-completions")
    failure = await client.ask([Hold(threading.Event())])
    assert (failure.kind, failure.message) == ("stalled", "lab went silent: Nothing came for 0.3 s.")
    await client.adapters.close()


async def test_a_local_server_may_be_silent_for_longer_and_then_is_not_asked_again(provider):
    client = Client(Adapters(stall_seconds=0.1), provider, "openai-completions", local=True)
    failure = await client.ask([Say(["So", " far"], gap=0.5), Hold(threading.Event())])
    assert len(client.deltas) == 2 and not failure.is_transient and "0.02 minutes" in failure.message
    await client.adapters.close()


async def test_keep_alives_are_waited_through_but_not_for_ever(provider):
    def keep_alives():
        while True:
            yield ": still here\n\n"
            time.sleep(0.02)

    client = Client(Adapters(stall_seconds=0.1), provider, "openai-completions")
    assert "added nothing to its answer" in (await client.ask(Raw(keep_alives()))).message
    await client.adapters.close()


async def test_a_slow_stream_is_not_stalled(provider):
    client = Client(Adapters(stall_seconds=1.5), provider, "openai-completions")
    assert outline(await client.ask(Say(["."] * 20, gap=0.1))) == ["." * 20]
    await client.adapters.close()


async def test_a_dropped_stream_is_a_connection_error(client, provider):
    failure = await client.ask([Say("So far"), Drop()])
    assert failure.kind == "connection" and client.deltas == [("text", "So far")] and len(provider.requests) == 1


async def test_a_stream_that_ends_cleanly_without_its_last_event_is_a_connection_error(client):
    begun = {
        "openai-completions": [{"choices": [{"delta": {"content": "So far"}}]}],
        "openai-responses": [{"type": "response.output_text.delta", "output_index": 0, "delta": "So far"}],
        "anthropic-messages": [
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "So far"}}
        ],
        "google-generative-ai": [{"candidates": [{"content": {"parts": [{"text": "So far"}]}}]}],
    }[client.model.api]
    assert (await client.ask(Raw(begun))).kind == "connection"
    assert client.deltas == [("text", "So far")]
    assert (await client.ask(Raw([]))).kind == "connection"


async def test_an_endless_answer_is_refused_and_closed(client, provider):
    failure = await client.ask([Say(["x" * 500_000] * 9), Hold(threading.Event())])
    assert not failure.is_transient and "longer than 4,000,000 characters" in failure.message
    await eventually(lambda: provider.hangups == 1)


async def test_a_server_that_is_not_running_is_named(client, connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        failure = await connect(client.model.api, base_url=f"http://user:hunter2@{place}/v1").ask()
    assert (failure.kind, failure.message) == (
        "connection",
        f"The connection to lab ({place}) failed: Nothing is listening there.",
    )


async def test_wrong_addresses_are_named(client, connect, provider):
    api, base = client.model.api, client.model.base_url
    for address in (f"{base}/elsewhere", base.removeprefix("http://"), "http://127.0.0.1:port", "http://[::1"):
        assert (await connect(api, base_url=address).ask()).kind == "address", address
    assert isinstance(await connect(api, base_url=f"{base}/").ask(), ModelReply)
    for kind, body in [("text/html", "<title>Sign in</title>"), ("application/json", '{"status": "fine"}')]:
        assert (await client.ask(Fail(200, body, {"content-type": kind}))).kind == "address"


async def test_https_to_a_plain_server_is_a_wrong_address(connect):
    async def refuse(reader, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as server:
        address = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        failure = await connect("openai-completions", base_url=address).ask()
    assert failure.kind == "address" and "try http://" in failure.message


async def test_a_redirect_is_not_followed(client):
    with Provider() as elsewhere:
        failure = await client.ask(Fail(307, "", {"location": f"{elsewhere.url}/v1/messages"}))
        assert failure.kind == "address" and elsewhere.url in failure.message and elsewhere.connections == 0


async def test_nothing_is_taken_from_the_environment(client, provider, monkeypatch):
    with Provider() as elsewhere:
        for maker in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
            for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{maker}_{name}", "ambient")
            monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Gateway: ambient\nAuthorization: Bearer ambient")
            monkeypatch.setenv(f"{maker}_BASE_URL", elsewhere.url)
            monkeypatch.setenv(f"{maker}_API_BASE", elsewhere.url)
        monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("no_proxy", raising=False)
        await client.step()
        provider.key, client.credentials = None, Credentials()
        await client.step()
        assert elsewhere.connections == 0
    assert not any("ambient" in str(request.headers) for request in provider.requests)
    assert "authorization" not in client.sent.headers and "x-api-key" not in client.sent.headers


async def test_a_providers_own_headers_are_sent_and_its_cookies_are_not_kept(client, provider):
    client.credentials = Credentials(provider.key, {"X-Team": "blue"})
    await client.ask(Fail(500, "no", {"set-cookie": "visitor=1; Path=/"}))
    await client.ask()
    assert client.sent.headers["x-team"] == "blue" and "cookie" not in client.sent.headers


@pytest.mark.parametrize("api", ["anthropic-messages", "google-generative-ai"])
async def test_a_bearer_key_goes_into_authorization(connect, provider, api):
    client = connect(api, bearer=True)
    await client.step()
    assert client.sent.headers["authorization"] == f"Bearer {provider.key}" and "x-api-key" not in client.sent.headers


@pytest.mark.parametrize("key", ["sk-first-half\nsecond-half", "sk-“first-half”"])
async def test_a_key_that_no_header_can_hold_is_named_and_not_shown(client, key):
    client.credentials = Credentials(key)
    failure = await client.ask()
    assert failure.kind == "key" and "half" not in failure.message
