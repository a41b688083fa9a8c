import pytest

from broker.blocks import Usage
from broker.events import Spending
from broker.models.model import Price
from web.models import figures


@pytest.mark.parametrize(
    ("spending", "spelt"),
    [
        (Spending(), "$0.00"),
        (Spending(cost=1.5), "$1.50"),
        (Spending(unpriced=2), "Unknown"),
        (figures.total([Spending(cost=1), Spending(unpriced=1), Spending(cost=0.25)]), "$1.25 + unknown"),
    ],
)
def test_an_unknown_cost_is_never_zero(spending, spelt):
    assert figures.cost(spending) == spelt


@pytest.mark.parametrize(
    ("price", "spelt"),
    [
        (None, "Price unknown"),
        (Price(0, 0, 0, 0), "Free"),
        (Price(0.1 + 0.2, 100, 0, 0), "$0.30 / $100"),
        (Price(0.00001, 0.075, 0, 0), "$0.00001 / $0.075"),
    ],
)
def test_a_price_has_no_noise_and_no_exponent(price, spelt):
    assert figures.price(price) == spelt


def test_cache_hits_are_a_share_of_all_input():
    assert figures.cache_hits(Usage(input=500, cache_read=3000, cache_write=500, output=9000)) == "3k (75%)"
    assert figures.cache_hits(Usage()) == "0"


def test_windows_are_rounded():
    assert [figures.window(size) for size in (512, 8192, 131_072, 1_048_576)] == ["512", "8.2k", "131k", "1M"]
