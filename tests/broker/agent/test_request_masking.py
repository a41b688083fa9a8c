from broker.agent.request_masking import RequestMasker
from broker.models.exchange import ModelRequest, UserInput
from broker.models.model import Model
from tools.common.masking import Masker

FIRST, SECOND = "first-secret-value", "second-secret-value"


async def test_a_message_is_masked_once_and_again_when_the_secrets_change():
    request = ModelRequest(Model("p", "m", "M", "openai-completions"), "", [UserInput(f"{FIRST} {SECOND}")], 100)
    masking, masker = RequestMasker(), Masker({"A": FIRST})
    [once], [again] = [(await masking.masked(request, masker)).messages for _ in range(2)]
    assert once is again and FIRST not in once.text and SECOND in once.text
    [later] = (await masking.masked(request, Masker({"A": FIRST, "B": SECOND}))).messages
    assert FIRST not in later.text and SECOND not in later.text
