import asyncio
import signal
from contextlib import asynccontextmanager
from functools import partial

import pytest

from broker.cluster.bus import Bus
from broker.cluster.options import ClusterOptions
from broker.errors import StartupError
from tests.support.cluster import KEY, Nats
from tests.support.nats_security import Authority, operator_with_one_user
from tests.support.provider import Call, Say
from tests.support.server import data_of
from tests.support.waiting import eventually


@asynccontextmanager
async def connected(url, **files):
    bus = Bus(bytes(32), lambda: None)
    try:
        await bus.connect(ClusterOptions((url,), KEY, **files), "desk")
        yield bus
    finally:
        await bus.close()


async def refusal(url, **files):
    with pytest.raises(StartupError) as refused:
        async with connected(url, **files):
            pass
    return str(refused.value)


async def echo(message):
    return message


async def test_tls_checks_both_sides_and_never_gives_way_to_plain_text(tmp_path):
    authority = Authority(tmp_path)
    own, trusted = authority.issue("nats"), {"ca_file": authority.file}
    both = {**trusted, "certificate": authority.issue("desk")}
    with Nats(tmp_path, "--tlsverify", "--tlscert", own, "--tlskey", own, "--tlscacert", authority.file) as nats:
        url = nats.url.replace("nats://", "tls://harbour:open-sesame@")
        assert "certificate is not trusted" in await refusal(url)
        assert "Hostname mismatch" in await refusal(url.replace("127.0.0.1", "localhost"), **both)
        assert "MOORAGE_NATS_CERTIFICATE" in await refusal(url, **trusted)
        assert "unencrypted key" in await refusal(url, certificate=authority.issue("locked", b"password"))
        assert "No such file" in await refusal(url, ca_file=tmp_path / "missing")
        async with connected(url, **both) as bus:
            assert bus.is_connected
            nats.stop()
            nats.arguments = ("--trace", "--debug")
            await asyncio.to_thread(nats.start)
            await eventually(lambda: "Client connection closed" in nats.log.read_text())
            assert not bus.is_connected
        assert "offers no TLS" in await refusal(url)
        assert "offers no TLS" in await refusal(nats.url, **trusted)
        assert "CONNECT" not in nats.log.read_text()


async def test_a_credentials_file_is_taken_however_it_was_saved_and_a_wrong_one_is_named(tmp_path):
    (configuration, credentials), file = operator_with_one_user(), tmp_path / "desk.creds"
    (tmp_path / "nats.conf").write_text(configuration)
    with Nats(tmp_path, "--config", tmp_path / "nats.conf") as nats:
        for saved in (credentials.encode(), credentials.replace("\n", "\r\n").encode("utf-16")):
            file.write_bytes(saved)
            async with connected(nats.url, credentials=file) as bus:
                assert bus.is_connected
        for text, problem in {
            operator_with_one_user()[1]: "Authorization Violation",
            "Another kind of file": "lacks a NATS user's JWT or seed",
            credentials[:-60]: "lacks a NATS user's JWT or seed",
        }.items():
            file.write_text(text)
            assert problem in await refusal(nats.url, credentials=file)


async def test_a_machine_that_nats_has_thrown_out_comes_back_with_its_listeners(tmp_path, caplog):
    configuration = tmp_path / "nats.conf"
    configuration.write_text("authorization { token: open-sesame }")
    with Nats(tmp_path, "--config", configuration) as nats:
        connect = partial(connected, nats.url.replace("//", "//open-sesame@"))
        async with connect() as desk, connect() as attic:
            await attic.serve("echo", echo)
            configuration.write_text("authorization { token: mistyped }")
            nats.process.send_signal(signal.SIGHUP)
            await eventually(lambda: "NATS refused this machine" in caplog.text)
            await eventually(lambda: not (desk.is_connected or attic.is_connected))
            configuration.write_text("authorization { token: open-sesame }")
            nats.process.send_signal(signal.SIGHUP)
            await eventually(lambda: desk.is_connected and attic.is_connected)
            await attic.check()  # NATS has then heard of its listener.
            assert await desk.request("echo", b"tide", 30) == b"tide"


async def test_a_proxy_with_no_nats_behind_it_is_no_refusal():
    proxy = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    async with proxy, connected(f"nats://127.0.0.1:{proxy.sockets[0].getsockname()[1]}") as bus:
        assert not bus.is_connected


def test_the_command_refuses_in_one_line_and_shows_its_secrets_to_nobody(machines, provider):
    machines.nats.stop()
    machines.nats.arguments = ("--user", "harbour", "--pass", "nats/sesame")
    url = machines.nats.start().url.replace("//", "//harbour:nats%2Fsesame@")
    desk, attic = machines.server("desk"), machines.server("attic")
    for app in (desk, attic):
        app.env |= {"MOORAGE_NATS_URL": url, "MOORAGE_LOG_LEVEL": "debug", "NATS_URL": url, "COPY": KEY}
    provider.script(Call("bash", command="env"), Say("Done."))
    shown = data_of("tool_result", desk.start().session().ask("Look around"))[0]["text"]
    assert "PATH=" in shown
    attic.env["MOORAGE_LOG_LEVEL"] = "warning"
    for name, value, problem in [
        ("MACHINE", "desk", "Another home has the name desk"),
        ("SECRETS_KEY", f"not {KEY}", "MOORAGE_SECRETS_KEY is not the one"),
        ("NATS_URL", url.replace("sesame", "sesame2"), "Authorization Violation"),
        ("NATS_URL", url.replace("%2F", "/"), "percent-encoded"),
    ]:
        refused = attic.command("--port", "0", "--no-open", env=attic.env | {f"MOORAGE_{name}": value})
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1) and problem in refused.stderr, refused.stderr
        shown += refused.stdout + refused.stderr
    assert [it["name"] for it in desk.get("/api/machines")["machines"] if it["online"]] == ["desk"]
    shown += desk.log.read_text()
    assert not any(secret in shown for secret in (KEY, "sesame"))
