"""Named secrets for a tool's context."""

from broker.secrets.named import NamedSecrets
from broker.secrets.vault import Vault
from tests.support.browser import MemoryRecords

VALUE = "greengage-4711/plum+tree"


async def store_secret(context, name="KEY", value=VALUE, hosts=()):
    if not context.secrets.all():
        context.secrets = NamedSecrets(MemoryRecords(), Vault(context.home))
    await context.secrets.put(name, value, hosts)
