"""Implements `moorage token`: it prints a sign-in link for whoever can read the home."""

from urllib.parse import urlencode

from broker.errors import RequestError
from server.auth.origins import authority, is_local
from server.cli.client import ServerAddress
from server.settings import Settings
from server.startup import home
from server.startup.listener import WILDCARDS


def print_link(settings: Settings, *, token_only: bool) -> None:
    """Prints the sign-in link. It asks a running server, which knows its public address and checks the token."""
    if settings.url or home.running_at(settings.home):
        server = ServerAddress(settings)
        url, token = server.call("GET", "/api/devices")["url"], server.token()
    else:
        home.prepare(settings)
        url = settings.public_url or f"http://{authority(WILDCARDS.get(settings.host, settings.host), settings.port)}"
        token = None if settings.allow_anonymous else _token_of_cluster(settings) or home.ensure_token(settings)
    if token_only and not token:
        raise RequestError("anonymous", "There is no token, since anonymous use is allowed.")
    print(token if token_only else f"{url}/?{urlencode({'token': token})}" if token else f"{url}/")


def _token_of_cluster(settings: Settings) -> str | None:
    """Returns the token that this machine will take when it starts, if other machines have one."""
    if settings.token or not (settings.nats_url and settings.database_url):
        return None
    from broker.secrets.vault import DecryptionError, Vault
    from broker.sessions.maintenance import record_in
    from server.startup.shared_sign_in import PURPOSE, TOKEN

    record = record_in(settings.home, settings.database_url, *TOKEN)
    try:
        return Vault(settings.home, settings.secrets_key).decrypt(record["sealed"], PURPOSE) if record else None
    except DecryptionError:
        raise RequestError("wrong_key", "MOORAGE_SECRETS_KEY is not the one that the other machines have.") from None


def print_pairing(settings: Settings) -> None:
    import segno

    pairing = ServerAddress(settings).call("POST", "/api/pairings")
    if not is_local(pairing["url"]):
        segno.make_qr(pairing["url"]).terminal(compact=True)
    print(pairing["url"])
