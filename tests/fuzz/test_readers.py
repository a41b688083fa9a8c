"""Each reader of text gives a result or its own kind of refusal, in a time that grows no faster than the text."""

import gc
import json
import time

import pytest

from tests.fuzz.readers import READERS
from tests.support.fuzz import SCALE, damage, damage_text, rounds, trying, with_a_repeated_piece
from tools.common.text import valid

LENGTH = 10_000 if SCALE == 1 else 80_000
NOTICEABLE_SECONDS = 0.5

each_reader = pytest.mark.parametrize("reader", READERS.values(), ids=READERS)


@pytest.fixture(autouse=True)
def without_collection():
    """Collecting the garbage of earlier tests would count as the reader's time."""
    gc.disable()
    yield
    gc.enable()


def seconds_for(reader, text, folder):
    start = time.process_time()
    with trying(text := valid(text), *reader.refusals):
        reader.read(text, folder)
    return time.process_time() - start


@each_reader
def test_damaged_text(reader, tmp_path):
    for chance in rounds(10):
        text = damage_text(chance, reader.sample)
        if reader.sample.startswith('{"') and chance.random() < 0.5:
            text = json.dumps(damage(chance, json.loads(reader.sample)))
        seconds_for(reader, text[: reader.longest], tmp_path)


@each_reader
def test_a_repeated_piece_takes_linear_time(reader, tmp_path):
    length = min(LENGTH, reader.longest)
    for chance in rounds(2):
        text = with_a_repeated_piece(chance, reader.sample)
        if (seconds := seconds_for(reader, text(length), tmp_path)) > NOTICEABLE_SECONDS:
            assert seconds < 24 * seconds_for(reader, text(length // 8), tmp_path), f"{text(60)!r}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("command_for_a_prohibition", "a " + "|" * 50_000),
        ("command_for_a_prohibition", f"echo '{'a' * 900_000}'"),
        ("command_for_a_prohibition", "a $(" * 3000 + ")" * 3000),
        ("command_for_a_rule", "echo " + "{," * 4000),
        ("command_file", "`" * 200_000 + "a`"),
        ("mcp_file", json.dumps({"a": "${a" + ":-" * 50_000})),
        ("rule_file", f"---\npaths: *.py{' ' * 60_000}x\n---\n"),
        ("provider_refusal", "max_tokens" * 20_000),
        ("provider_refusal", "maximum context length is " + "8" * 5000),
        ("terminal_keys", "sh\u0130ft+Left"),
    ],
    ids=lambda value: value[:25],
)
def test_what_longer_campaigns_have_found(name, text, tmp_path):
    seconds_for(READERS[name], text, tmp_path)
