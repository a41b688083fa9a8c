"""Formats numbers, costs and times for the page."""

from datetime import UTC, datetime

from broker.protocol.events import AssistantMessage, Charge, Spending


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


def cost(spending: Spending) -> str:
    """Formats a cost. An unknown one is never shown as zero, and an estimate is marked."""
    known = ("≈ " if spending.estimated and spending.cost else "") + dollars(spending.cost)
    if spending.unpriced:
        known = f"{known} + unknown" if spending.cost else "Unknown"
    if not spending.on_plan:
        return known
    return f"{known} + plan" if spending.cost or spending.unpriced else "ChatGPT plan"


def charge(used: Charge) -> list[str]:
    """Returns the tokens and the cost of a request, or of the whole turn for the answer that ends it."""
    turn_total = used.turn_total if isinstance(used, AssistantMessage) else None
    spent = turn_total or Spending().plus(used)
    usage, about = spent.usage, "≈ " if spent.estimated else ""
    if not usage.total:
        return []
    cached = f" ({tokens(usage.cache_read)} cached)" if usage.cache_read else ""
    return [
        *([count(spent.requests, "request")] if turn_total else []),
        f"{about}{tokens(usage.total - usage.output)} in{cached}",
        f"{about}{tokens(usage.output)} out",
        "cost unknown" if spent.unpriced and not (spent.cost or spent.on_plan) else cost(spent),
    ]


def date_and_time(moment: datetime) -> str:
    """Formats a moment in the server's time zone, and names that, since the reader may be in another."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"
