import base64

import pytest

from tests.support.secrets import VALUE, store_secret

pytestmark = pytest.mark.asyncio(loop_scope="module")

BEARER = "Authorization: Bearer [secret:KEY]"


async def test_a_secret_goes_to_its_host_alone_and_not_across_a_redirect(web, site, context):
    await store_secret(context, hosts=["127.0.0.1"])
    await store_secret(context, "FOR_COMMANDS", "another-value")
    got = []
    echo = site.page("/echo", lambda request: got.append(request.headers["authorization"]) or f"Got {got[-1]}")

    assert "Got Bearer [secret:KEY]" in (await web(url=echo, headers=BEARER)).text
    await web(url=echo, headers="X-Page: 2\nAuthorization: Basic me:[secret:KEY]")
    assert "headers were not sent there" in (await web(url=site.redirect("/moved", echo), headers=BEARER)).text
    assert got == [f"Bearer {VALUE}", f"Basic {base64.b64encode(f'me:{VALUE}'.encode()).decode()}", None]

    for refused in (
        {"url": f"{site.other_origin}/echo", "headers": BEARER},
        {"url": echo, "headers": "X-Key: [secret:FOR_COMMANDS]"},
        {"url": echo, "headers": f"{BEARER}\nHost: localhost"},
        {"url": echo, "headers": BEARER, "mode": "render"},
        {"url": f"{echo}?key=[secret:KEY]"},
    ):
        assert (await web(**refused)).is_error
    assert len(got) == 3
