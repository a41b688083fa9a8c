"""The rules that read, from a provider's refusal, what it would accept. Add a row to `RULES` to teach a new wording."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

Limit = Literal[
    "max_tokens", "context_window", "max_pictures", "omit_field", "refused_effort", "limit_field", "no_thinking"
]

# How long a limit is kept. Learning one again costs only a refused request, while a stale one holds the model back.
CREDIT = timedelta(minutes=10)
SETUP = timedelta(days=1)
MODEL = timedelta(days=30)

FEWEST_OUTPUT_TOKENS = 256
"""An account that cannot afford this many counts as empty."""

MAX_DIGITS = 12
OPTIONAL_FIELDS = (
    r"(stream_options|store|prompt_cache_key|cache_control|include|tool_stream|temperature|top_p|max_output_tokens"
    r"|reasoning[_.](?:effort|summary|content|details)|reasoning|thinking_budget|enable_thinking|thinking"
    r"|output_config|chat_template_kwargs)"
)
QUOTED_FIELD = rf"(?:['\"`.]|: |^){OPTIONAL_FIELDS}(?![\w.-]*\w)"


@dataclass(frozen=True)
class RefusalRule:
    limit: Limit
    lasts: timedelta
    pattern: str
    value: int | str | None = None
    """The limit's value, if that is not the pattern's first group."""
    share: float = 1
    """The part of the stated number to ask for."""


# The first rule that matches counts.
RULES = (
    # OpenRouter reserves credit for the whole answer, and each request leaves less.
    RefusalRule("max_tokens", CREDIT, r"can only afford (\d+)", share=0.8),
    RefusalRule("context_window", CREDIT, r"prompt tokens limit exceeded: \d+ > (\d+)"),
    # Groq and OpenAI count the prompt and the whole answer against a minute's allowance.
    RefusalRule("max_tokens", SETUP, r"too large.{0,500}output tokens per min.{0,20}limit:? (\d+)"),
    RefusalRule("context_window", SETUP, r"too large.{0,500}tokens per min.{0,20}limit:? (\d+)"),
    RefusalRule("max_tokens", MODEL, r"supports at most (\d+) completion tokens"),
    RefusalRule("max_tokens", MODEL, r"range of max_tokens (?:is|should be) \[\d+, ?(\d+)\]"),
    RefusalRule("max_tokens", MODEL, r"max_\w{0,20}tokens\W.{0,80}?less than or equal to \W?(\d+)"),
    RefusalRule("max_tokens", MODEL, r"max_tokens: \d+ > (\d+)"),
    RefusalRule("max_tokens", MODEL, r"maximum tokens you requested exceeds the model limit of (\d+)"),
    RefusalRule("max_tokens", MODEL, r"maxOutputTokens.{0,80} to (\d+) \(exclusive\)", share=0.99),
    RefusalRule(
        "context_window",
        SETUP,
        r"(?:maximum|configured) (?:context|prompt|model) (?:length|size) (?:is|of) (\d+)",
    ),
    RefusalRule("context_window", SETUP, r"too long: \d+ tokens > (\d+) maximum"),
    RefusalRule("context_window", SETUP, r"exceed context limit: \d+ \+ \d+ > (\d+)"),
    RefusalRule("context_window", SETUP, r"(?:number of tokens allowed|available context size) \(?(\d+)"),
    RefusalRule("context_window", SETUP, r"(?:context length of only|n_ctx:|model token limit:|while limit is) (\d+)"),
    RefusalRule("max_pictures", MODEL, r"(?:up to|at most|a maximum of) (\d+) image"),
    RefusalRule(
        "max_pictures",
        MODEL,
        r"\bimages?\b.{0,40}(?:maximum (?:allowed )?of|max allowed is|exceeds limit) (\d+)"
        r"\b(?![.:]\d| ?(?:[kmg]i?b|\w*bytes|\w*pixels|px|mp\b|x ?\d))",
    ),
    RefusalRule("max_pictures", MODEL, r"too (?:many images|much media).{0,60}> (\d+)"),
    RefusalRule(
        "max_pictures",
        SETUP,
        r"(?:image input is not supported|(?:not support|that support) (?:image|vision)(?: inputs?\b|s\b|\W*$))"
        r"(?! (?:of|with|smaller|larger|over|under)\b| (?:in|for) (?:\w+ )?\W?(?:tool|system|assistant|function))"
        r"|not a multimodal model|image_url is only supported by|unknown variant .image_url",
        value=0,
    ),
    RefusalRule("omit_field", SETUP, r"verified to generate reasoning summaries", value="reasoning.summary"),
    RefusalRule("omit_field", MODEL, r"encrypted content is not supported", value="include"),
    RefusalRule("limit_field", MODEL, r"use \W?(max_completion_tokens|max_tokens)\W? instead"),
    RefusalRule(
        "limit_field",
        MODEL,
        r"(?:unrecognized|unknown|unsupported).{0,40}max_completion_tokens",
        value="max_tokens",
    ),
    RefusalRule("limit_field", MODEL, r"max_completion_tokens\W+extra inputs", value="max_tokens"),
    # One effort that is refused says nothing about the others.
    RefusalRule("refused_effort", MODEL, r"effort\W+does not support \W(\w+)"),
    RefusalRule("refused_effort", MODEL, r"does not support effort level \W(\w+)"),
    RefusalRule("refused_effort", MODEL, r"unsupported value: \W(none|minimal|low|medium|high|xhigh|max)\W is not"),
    RefusalRule("refused_effort", MODEL, r"reasoning is mandatory", value="off"),
    RefusalRule("no_thinking", SETUP, r"does not support thinking", value=1),
    RefusalRule(
        "omit_field",
        MODEL,
        r"(?:unsupported|unrecognized|unknown|not support) (?:\w+ )?"
        rf"(?:param|arg|field|name|propert)\w*.{{0,12}}?{QUOTED_FIELD}",
    ),
    RefusalRule(
        "omit_field",
        MODEL,
        rf"{QUOTED_FIELD}\W+(?:is unsupported|is not supported|extra inputs are not permitted)",
    ),
)


def read_refusal(words: str) -> tuple[RefusalRule, int | str] | None:
    """Returns the rule that a provider's words match, and the value that they give for its limit."""
    words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", words)
    for rule in RULES:
        if match := re.search(rule.pattern, words, re.IGNORECASE):
            if rule.value is not None:
                return rule, rule.value
            if match[1].isdecimal() and len(match[1]) > MAX_DIGITS:
                return None
            value = int(int(match[1]) * rule.share) if match[1].isdecimal() else match[1].lower()
            is_too_few = rule.limit == "max_tokens" and int(value) < FEWEST_OUTPUT_TOKENS
            return None if is_too_few or (rule.limit, value) == ("context_window", 0) else (rule, value)
    return None
