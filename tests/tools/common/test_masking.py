import base64
import html
import json
import random
import shlex
from urllib.parse import quote, urlencode

import pytest

from tools.common import hosts
from tools.common.masking import Masker
from tools.common.text import clip, shorten

VALUE = "plum/Tree+'42'&<é>~?? " + "abcdefghij" * 7
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\nAASCBKcwggSjAgEAAoIBAQC7VJTU\nxy==\n-----END KEY-----"
MASKER = Masker({"KEY": VALUE, "PEM": PEM, "ECHO": "abcababcab", "LONGER": "abcababcab-and-more"})


@pytest.mark.parametrize(
    "text",
    [
        VALUE,
        quote(VALUE),
        urlencode({"key": VALUE}),
        json.dumps({"key": VALUE}),
        html.escape(VALUE),
        shlex.quote(VALUE).replace("""'"'"'""", "'\\''"),
        VALUE.encode().hex(),
        base64.encodebytes(f"{VALUE}\n".encode()).decode(),
        *(base64.b64encode(f"{user}:{VALUE}!".encode()).decode() for user in ("me", "you", "them")),
        base64.urlsafe_b64encode(VALUE.encode()).decode(),
    ],
)
def test_the_usual_encodings_are_masked_once_and_can_be_restored(text):
    masked = MASKER.mask(text)
    assert "[secret:KEY" in masked and len(masked) < 40
    assert MASKER.mask(masked) == masked and MASKER.unmask(masked) == text


def test_the_lines_of_a_secret_are_masked_in_a_diff():
    assert "MIIE" not in MASKER.mask(PEM.replace("\n", "\r\n+")) and MASKER.mask(PEM) == "[secret:PEM]"


def test_what_shortening_leaves_of_a_secret_is_masked():
    assert MASKER.mask(clip(f"key={VALUE}", 20)) == "key=[secret:KEY:part]…"
    assert MASKER.mask(shorten(VALUE + "." * 100 + VALUE, 90)).count("[secret:KEY:part]") == 2
    assert MASKER.mask("plum/Tree is a start… only") == "plum/Tree is a start… only"


def test_a_stream_gives_the_same_wherever_it_is_cut():
    choices = random.Random(1)
    parts = [VALUE, PEM, "abcababcab ", "abcababcab-and-more", VALUE[:30], " abc ", "\n", VALUE.encode().hex()]
    for _ in range(100):
        text = "".join(choices.choices(parts, k=6))
        data, stream, passed = text.encode(), MASKER.stream(), b""
        while data:
            size = choices.choice([1, 2, 7, 50])
            passed, data = passed + stream.feed(data[:size]), data[size:]
        assert (passed + stream.finish()).decode() == MASKER.mask(text)


def test_a_stream_releases_a_few_bytes_without_repeating_them_or_losing_the_secret():
    stream = MASKER.stream()
    assert [stream.feed(b"Go on? pl"), stream.release(), stream.feed(b"u"), stream.feed(b"g!")] == [
        *(b"Go on? ", b"pl", b"", b"ug!")
    ]
    passed = b"".join(stream.feed(bytes([byte])) + stream.release() for byte in VALUE.encode())
    assert passed == b"plum[secret:KEY]"


@pytest.mark.parametrize(
    ("host", "admitted", "refused"),
    [
        ("API.Shop.test", ["https://api.shop.test./a"], ["http://api.shop.test", "https://api.shop.test.evil.test"]),
        ("https://shop.test/v1/x", ["https://shop.test"], ["https://shop.test@evil.test", "https://a.shop.test"]),
        ("*.shop.test", ["https://a.b.shop.test"], ["https://evilshop.test", "https://shop.test"]),
        ("localhost:8080", ["http://localhost:8080/"], ["http://localhost:8081", "http://127.0.0.1:8080"]),
        ("http://nas.test", ["http://nas.test", "https://nas.test"], ["ftp://nas.test", "about:blank", ""]),
        ("bücher.test", ["https://xn--bcher-kva.test"], ["https://bucher.test"]),
        ("[::1]", ["http://[::1]:3000"], ["http://localhost:3000"]),
    ],
)
def test_which_addresses_a_host_admits(host, admitted, refused):
    stored = [hosts.normalized(host)]
    assert [address for address in admitted + refused if hosts.admit(stored, address)] == admitted


@pytest.mark.parametrize("host", ["", "*", "*.com", "a b", "user@shop.test", "shop.test:99999", "ftp://shop.test"])
def test_what_is_no_host(host):
    assert hosts.normalized(host) is None
