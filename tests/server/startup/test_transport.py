"""The timers of a socket. The server runs in this process, so that they can be short."""

import asyncio
import json
import socket
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from broker.broker import Broker
from broker.models.options import ModelOptions
from broker.options import BrokerOptions
from server.app import create_app
from server.auth.authenticator import Authenticator
from server.auth.origins import Origins
from server.auth.signin import SignIn
from server.dependencies import AppState
from server.notifications.service import Notifications
from server.preview.credentials import PreviewCredentials
from server.preview.registry import PreviewRegistry
from server.settings import Settings
from server.startup.listener import Listener
from server.startup.transport import HttpServer
from tests.support.waiting import eventually
from web.site import Site


@pytest.fixture
async def server(tmp_path, monkeypatch):
    monkeypatch.setattr("server.sockets.session.HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr("server.startup.transport.STALL_SECONDS", 0.05)
    broker = await Broker.open(
        BrokerOptions(tmp_path, tmp_path, ModelOptions(tmp_path, tmp_path / "pi", environment={}))
    )
    origins = Origins([], bind_name="127.0.0.1", on_loopback=True)
    signin = SignIn(await Authenticator.open(broker.records, None), broker.files.previews, Site("", ""))
    settings, listener = Settings.model_construct(), socket.create_server(("127.0.0.1", 0))
    previews = PreviewRegistry(settings, Listener(listener, "", True, None), broker.records, broker.overview.programs)
    notifications = Notifications(broker, signin.authenticator, signin.site, "")
    parts = AppState(
        settings,
        signin.site,
        origins,
        signin,
        broker,
        previews,
        PreviewCredentials(signin.authenticator),
        notifications,
    )
    server = HttpServer(create_app(parts), deflate=False)
    server.url = f"ws://127.0.0.1:{listener.getsockname()[1]}/api/ws"
    serving = asyncio.create_task(server.serve([listener]))
    yield server
    server.should_exit = True
    await serving
    await broker.close()


async def test_silence_is_broken_by_heartbeats(server):
    async with connect(server.url, proxy=None) as client:
        assert [json.loads(await client.recv())["type"] for _ in range(3)] == ["synced", "heartbeat", "heartbeat"]


async def test_a_dead_client_is_let_go_although_it_has_unread_frames(server):
    server.config.ws_ping_interval = server.config.ws_ping_timeout = 0.5
    async with connect(server.url, proxy=None, close_timeout=0) as client:
        client.transport.pause_reading()
        [connection] = server.server_state.connections
        await connection.send({"type": "websocket.send", "text": "x" * 20_000_000})
        assert connection.transport.get_write_buffer_size()
        await eventually(lambda: not server.server_state.connections and not server.server_state.tasks)


async def test_a_frame_for_a_socket_that_is_being_closed_is_no_error(server, monkeypatch, caplog):
    monkeypatch.setattr("server.startup.transport.STALL_SECONDS", 0.5)
    server.config.ws_ping_interval = server.config.ws_ping_timeout = 0.2
    async with connect(server.url, proxy=None, close_timeout=0) as client:
        client.transport.pause_reading()
        [connection] = server.server_state.connections
        connection.transport.set_write_buffer_limits(high=10**9)  # So the heartbeats do not wait for room.
        await connection.send({"type": "websocket.send", "text": "x" * 20_000_000})
        await eventually(lambda: not server.server_state.connections and not server.server_state.tasks)
    assert not caplog.records


async def test_a_client_that_pings_and_reads_no_pongs_is_let_go(server, monkeypatch):
    monkeypatch.setattr("server.startup.transport.MAX_UNSENT_BYTES", 1_000_000)
    async with connect(server.url, proxy=None, close_timeout=0) as client:
        client.transport.pause_reading()
        [connection] = server.server_state.connections
        await connection.send({"type": "websocket.send", "text": "x" * 20_000_000})
        await asyncio.sleep(0.3)
        assert server.server_state.connections, "a large frame alone is no reason"
        async with asyncio.timeout(15):
            while server.server_state.connections:
                with suppress(ConnectionClosed):
                    await client.ping()
                await asyncio.sleep(0.01)
