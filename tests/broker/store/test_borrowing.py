from broker.mcp import logins, switches
from broker.models.catalogue import learned
from broker.models.catalogue.discovery import lists
from broker.models.oauth import account, accounts
from broker.models.providers import saved
from broker.permissions import rules, spending, trust
from broker.secrets import named
from broker.store import borrowing
from tools.browser import preferences


def test_the_borrowed_kinds_are_those_that_their_owners_store():
    assert set(borrowing.SIGN_INS) == {account.RECORDS, logins.RECORDS}
    assert set(borrowing.SETTINGS) == {
        *(saved.PROVIDERS, saved.PREFERENCES, lists.KIND, learned.RECORDS, accounts.HOST_RECORDS),
        *(rules.CHOICES, rules.RULES, trust.RECORDS, spending.RECORDS, named.RECORD, switches.RECORDS),
        preferences.RECORD[0],
    }
