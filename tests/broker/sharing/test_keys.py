import time

import pytest

from broker.sharing.keys import HIDDEN, KeyMasker, keys_in, keys_in_json
from tools.common.masking import NO_SECRETS

RANDOM = "q7Zk2mXw9TfB4nLc8RvY3hJd6PsG1aUe5oKi"
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM}"


@pytest.mark.parametrize(
    ("around", "value", "kind"),
    [
        ("use {}.", f"ghp_{RANDOM}", "GitHub token"),
        ('{{"a": "x\\n{}"}}', f"sk-ant-api03-{RANDOM}", "Anthropic key"),
        ("?k%3D{}", f"sk-proj-{RANDOM}", "API key"),
        ("id {} here", "AKIA" + RANDOM.upper()[:16], "AWS key"),
        ("{}\nafter", f"{PEM}\n-----END RSA PRIVATE KEY-----", "Private key"),
        ("cut: {}", PEM, "Private key"),
        ("postgres://app:{}@db/app", "greengage", "Password in an address"),
        ("app: redis://:{}@cache", "t3st", "Password in an address"),
        ("PASSWORD='{}'", "$ecr3t!pw9", "Password or key"),
        ("-H 'Authorization: Bearer {}'", RANDOM, "Authorization header"),
        ("DB_PASSWORD={}\r\n", "greengage", "Password or key"),
        ('  "apiKey": "{}",', RANDOM, "Password or key"),
        ("aws_secret_access_key = {}", f"{RANDOM}/+ab", "Password or key"),
        ("the password is {}.", "greengage42", "Password or key"),
    ],
)
def test_a_key_is_found_and_hidden(around, value, kind):
    assert next(keys_in(around.format(value))) == (kind, value)
    assert KeyMasker(NO_SECRETS, []).mask(around.format(value)) == around.format(HIDDEN)


@pytest.mark.parametrize(
    "text",
    [
        "token = self.access_token",
        'api_key = os.environ["API_KEY"]',
        "token = oauth2.token_v2",
        "secret = b64decode(raw)",
        "password: Optional[str]",
        "API_KEY=${API_KEY_2} TOKEN=[secret:SHOP_KEY2:base64] API_KEY=your-key-here1",
        "postgres://app:$PASSWORD@db and http://localhost:8000/a@b",
        "pip install sk-learn-extras-for-all-of-the-things task-4f9c2e7a1b3d5f6a8c9e0d1f",
        "commit 4f9c2e7a1b3d5f6a8c9e0d1f2a3b4c5d6e7f8a9b, max_token: 10000000",
        'if line == "-----BEGIN PRIVATE KEY-----":',
    ],
)
def test_code_and_placeholders_are_not_keys(text):
    assert not list(keys_in(text))


def test_a_field_s_name_a_colour_and_a_cut_do_not_hide_a_key():
    assert [key.value for key in keys_in_json({"login": {"password": "greengage"}})] == ["greengage"]
    masker = KeyMasker(NO_SECRETS, [RANDOM, "test"])
    assert masker.mask("A test") == "A test"
    assert masker.mask(f"\x1b[31mghp_\x1b[m{RANDOM[::-1]}") == HIDDEN
    assert masker.mask(f"Try {RANDOM[:12]}…") == f"Try {HIDDEN}…"


@pytest.mark.parametrize("piece", ["sk-", "eyJ-", "://a:", "token=", "SG.-", "-----BEGIN PRIVATE KEY-----", "1"])
def test_repetitive_text_is_scanned_in_good_time(piece):
    start = time.process_time()
    list(keys_in(piece * (100_000 // len(piece))))
    assert time.process_time() - start < 2
