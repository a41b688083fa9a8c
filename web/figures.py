"""Numbers and times as the page spells them."""

from datetime import UTC, datetime

from broker.events import Charge


def count(number: int, thing: str, things: str = "") -> str:
    return f"{number:,} {thing if number == 1 else things or thing + 's'}"


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    scaled, unit = (number / 1000, "k") if number < 999_950 else (number / 1e6, "M")
    return f"{scaled:.1f}".removesuffix(".0") + unit


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def charge(used: Charge) -> list[str]:
    """Nothing for an answer whose usage was never reported, such as one that was cut short."""
    usage = used.usage
    if not usage.total:
        return []
    cached = f" ({tokens(usage.cache_read)} cached)" if usage.cache_read else ""
    return [
        f"{tokens(usage.total - usage.output)} in{cached}",
        f"{tokens(usage.output)} out",
        "cost unknown" if used.cost is None else dollars(used.cost),
    ]
