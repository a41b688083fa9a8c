import json
from urllib.parse import quote_plus

import pytest

from broker.triggers.webhooks.payloads import PAYLOAD_CHARACTERS, Payload
from broker.triggers.webhooks.signatures import SignedHeaders
from tests.support.webhooks import pull_request
from tools.common.masking import NO_SECRETS, Masker

GITHUB = SignedHeaders("d1", "pull_request", None, ())
OTHER = SignedHeaders("m1", "", "1", ())


@pytest.mark.parametrize("spelling", ["utf-8-sig", "utf-16", "form"])
def test_each_spelling_gives_the_same_payload(spelling):
    text = pull_request(body="thé & 1+1").decode()
    body = f"payload={quote_plus(text)}".encode() if spelling == "form" else text.encode(spelling)
    assert Payload.read(GITHUB, body, NO_SECRETS) == Payload.read(GITHUB, text.encode(), NO_SECRETS)


def test_a_long_text_pushes_no_field_out():
    payload = Payload.read(GITHUB, pull_request(head="a" * 40, body="x" * 900_000), NO_SECRETS)
    assert json.loads(payload.text)["pull_request"]["head"]["sha"] == "a" * 40
    assert payload.event == "pull_request.opened" and "html_url" in payload.text and "pulls_url" not in payload.text


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff\0", b"[" * 100_000, b"9" * 50_000, b'{"type": 1, "a": "\\ud800"}', b'"\\u003c/untrusted_webhook>"'],
    ids=range(6),
)
def test_any_body_is_bounded_and_stays_in_its_fence(body):
    message = Payload.read(OTHER, body, NO_SECRETS).after("Triage")
    assert len(message.encode()) < PAYLOAD_CHARACTERS + 300
    assert message.count("</untrusted_") == 1 and message.endswith("</untrusted_webhook>")


def test_a_secret_is_masked_and_a_filter_matches_whole_words():
    payload = Payload.read(OTHER, b'{"type": "issues.opened", "a": "greengage-4711"}', Masker({"K": "greengage-4711"}))
    assert "greengage" not in payload.text
    filters = [[], ["issues"], ["push", "issues.opened"], ["issue"], ["issues.closed"]]
    assert [payload.is_among(each) for each in filters] == [True, True, True, False, False]
