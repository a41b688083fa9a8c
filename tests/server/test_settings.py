import os

import pytest

from broker.errors import StartupError
from broker.models.options import USUAL_LOCAL_SERVERS
from server.settings import Settings, variables


@pytest.fixture
def read(monkeypatch, tmp_path):
    for name in {name for setting in Settings.model_fields for name in variables(setting)} & set(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def read(flags=None, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            return Settings.read(**flags or {})

    return read


def test_the_defaults_are_private(read, tmp_path):
    settings = read()
    assert (settings.host, settings.port, settings.allow_anonymous) == ("127.0.0.1", 3001, False)
    assert (settings.retention_days, settings.base, settings.pi_dir) == (None, "", tmp_path / ".pi" / "agent")


def test_a_flag_wins_then_moorage_then_pi_web_ui_then_the_plain_name(read):
    assert read({"port": "1"}, MOORAGE_PORT="2", PI_WEBUI_PORT="3", PORT="4").port == 1
    assert read({"port": None}, MOORAGE_PORT="2", PI_WEBUI_PORT="3", PORT="4").port == 2
    assert read(PI_WEBUI_PORT="3", PORT="4").port == 3
    assert read(MOORAGE_PORT="", PORT="4").port == 4
    assert read(PI_MODEL="lab/org/big:8b", SESSION_LIST_LIMIT="7").model == "lab/org/big:8b"


def test_variables_that_only_look_like_settings_are_not_read(read):
    settings = read(TITLE="x", title="x", TOKEN="x", DATABASE_URL="x", port="x")
    assert (settings.title, settings.token, settings.database_url) == ("Moorage", None, None)


@pytest.mark.parametrize("blank", ["", " ", "\r"])
def test_a_blank_value_counts_as_unset_but_empties_the_local_servers(read, blank):
    settings = read(**{variables(setting)[0]: blank for setting in Settings.model_fields})
    assert settings.local_servers == ()
    assert dict(settings) | {"local_servers": USUAL_LOCAL_SERVERS} == dict(read())


@pytest.mark.parametrize("value", ["true", "YES", "On", "1", "true\r"])
def test_booleans_take_the_usual_words(read, value):
    assert read(PI_WEBUI_RESTRICT_MODELS_TO_SCOPED=value).restrict_models_to_scoped


def test_addresses_and_folders_are_taken_as_people_type_them(read, tmp_path):
    settings = read(
        MOORAGE_ALLOWED_ORIGINS="HTTPS://A.example:443/, http://[::1]:8080,,https://bücher.example",
        MOORAGE_PUBLIC_URL="https://Agents.example/moor/",
        MOORAGE_FILE_ROOTS="~/pictures, notes",
        MOORAGE_HOST="[::1]",
        MOORAGE_NOTIFY_URLS="mailto://me@example.com?to=a@example.com,b@example.com, ntfy://topic",
    )
    assert settings.allowed_origins == ("https://a.example", "http://[::1]:8080", "https://xn--bcher-kva.example")
    assert (settings.public_url, settings.base, settings.host) == ("https://agents.example/moor", "/moor", "::1")
    assert settings.file_roots == (tmp_path / "pictures", tmp_path / "notes")
    assert settings.notify_urls == ("mailto://me@example.com?to=a@example.com,b@example.com", "ntfy://topic")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "eighty"),
        ("PI_WEBUI_PORT", "65536"),
        ("MOORAGE_ALLOW_ANONYMOUS", "perhaps"),
        ("MOORAGE_ALLOWED_ORIGINS", "https://a.example,*"),
        ("MOORAGE_PUBLIC_URL", "agents.example"),
        ("MOORAGE_PUBLIC_URL", 'https://agents.example/a"b'),
        ("MOORAGE_PUBLIC_URL", "https://agents.example//b"),
        ("MOORAGE_TOKEN", "sécret"),
        ("MOORAGE_RETENTION_DAYS", "-1"),
        ("MOORAGE_RETENTION_DAYS", "nan"),
        ("PI_MODEL", "no-provider"),
        ("MESSAGE_PAGE_LIMIT", "-5"),
        ("LITELLM_URL", "localhost:4000"),
    ],
)
def test_an_error_names_the_variable_that_was_read_and_not_its_value(read, name, value):
    with pytest.raises(StartupError, match=f"^{name} should [^\n]*$") as error:
        read(**{name: value})
    assert value not in str(error.value)


def test_no_dot_env_file_is_read(read, tmp_path):
    (tmp_path / ".env").write_text("MOORAGE_ALLOW_ANONYMOUS=true\n")
    assert not read().allow_anonymous
