from base64 import urlsafe_b64decode

from cryptography.hazmat.primitives.asymmetric import ec

from server.notifications import push_crypto


def decode(text):
    return urlsafe_b64decode(text + "==")


def test_it_encrypts_the_example_of_rfc_8291_to_the_same_bytes(monkeypatch):
    sender = int.from_bytes(decode("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"))
    monkeypatch.setattr(ec, "generate_private_key", lambda curve: ec.derive_private_key(sender, curve))
    monkeypatch.setattr(push_crypto.secrets, "token_bytes", lambda _: decode("DGv6ra1nlYgDCS1FRnbzlw"))
    body = push_crypto.encrypt(
        b"When I grow up, I want to be a watermelon",
        p256dh="BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
        auth="BTBZMqHH6r4Tts7J_aSIgg",
    )
    assert body == decode(
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3"
        "jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
    )
