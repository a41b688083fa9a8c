import pytest


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr("broker.cluster.cluster.HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr("broker.sessions.elsewhere.reading.POLL_SECONDS", 0.05)
    monkeypatch.setattr("broker.sessions.elsewhere.news.BATCH_SECONDS", 0.02)
