import base64
import hmac
import time

import pytest

from broker.triggers.webhooks.signatures import SignatureError, SignedHeaders, new_secret
from tests.support.webhooks import signed

SECRET, OLD = new_secret(), new_secret()


def standard(*secrets, id="m1", age=0):
    timestamp = int(time.time()) - age
    digests = [hmac.digest(base64.b64decode(it[6:]), f"{id}.{timestamp}.{{}}".encode(), "sha256") for it in secrets]
    signatures = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
    return {"webhook-id": id, "webhook-timestamp": str(timestamp), "webhook-signature": f"v1a,other {signatures}"}


def verify(headers, body=b"{}"):
    return SignedHeaders.of(headers).verify(SECRET, body)


def test_a_retry_is_the_same_delivery_and_any_of_its_signatures_will_do():
    assert verify(standard(OLD, SECRET)) == verify(standard(SECRET, age=200)) != verify(standard(SECRET, id="m2"))
    assert verify(signed(SECRET, b"{}")) == verify(signed(SECRET, b"{}", "d2", "push"))


def test_what_is_not_signed_with_the_secret_and_in_time_is_refused():
    wrong = [{}, standard(OLD), standard(SECRET, age=400), standard(SECRET, age=-400), signed(OLD, b"{}")]
    wrong += [signed(SECRET, b"{ }"), {"x-hub-signature-256": "sha256=é"}]
    wrong += [standard(SECRET) | {name: "é"} for name in ("webhook-id", "webhook-timestamp", "webhook-signature")]
    for headers in wrong:
        with pytest.raises(SignatureError):
            verify(headers)
