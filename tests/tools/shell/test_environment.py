from tools.shell.environment import command_environment


def test_settings_named_keys_and_copies_of_secrets_stay_out(monkeypatch):
    hidden = {
        "MOORAGE_TOKEN": "t",
        "PI_WEBUI_DATABASE_URL": "postgresql://u:p@h/d",
        "PORT": "3001",
        "ACME_API_KEY": "k",
        "AUTH_HEADER": "Bearer sk-0123456789",
        "SHORT_COPY": "abc",
    }
    for name, value in (hidden | {"KEPT": "abcdef"}).items():
        monkeypatch.setenv(name, value)
    environment = command_environment({"ACME_API_KEY"}, ["sk-0123456789", "abc", ""])
    assert not hidden.keys() & environment.keys() and environment["KEPT"] == "abcdef"


def test_a_copy_of_a_named_key_stays_out_too(monkeypatch):
    values = {"ACME_API_KEY": "sk-0123456789abcdef\r", "AUTH": "Bearer sk-0123456789abcdef"}
    for name, value in (values | {"LOCAL_KEY": "ollama", "USER": "ollama"}).items():
        monkeypatch.setenv(name, value)
    environment = command_environment({"ACME_API_KEY", "LOCAL_KEY", "UNSET_KEY"}, ())
    assert "AUTH" not in environment and environment["USER"] == "ollama"


def test_a_placeholder_key_does_not_cost_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/opt/lm-studio/bin")
    assert command_environment((), ["lm-studio"])["PATH"] == "/usr/bin:/opt/lm-studio/bin"


def test_the_persons_pager_and_editor_are_replaced(monkeypatch):
    monkeypatch.setenv("PAGER", "less")
    monkeypatch.setenv("EDITOR", "vim")
    environment = command_environment((), ())
    assert (environment["PAGER"], environment["EDITOR"], environment["GIT_TERMINAL_PROMPT"]) == ("cat", "false", "0")
