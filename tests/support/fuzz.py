"""Seeded damage to good input. FUZZ_SCALE multiplies the rounds, and FUZZ_SEED picks other ones."""

import json
import os
import random
import re
import time
from contextlib import contextmanager

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
SLOWEST_SECONDS = 3

SCRAPS = [
    *"\0\t\n\r \"'`\\*?!#$%&()[]{}<>|~^+-_=:;,.@é\u0301\u0130\u00a0\u0085\u2028\u202e\ufeff²٣漢😀\ud83d",
    *("\r\n", "\n\n", "---\n", "```", "**", "- ", "> ", "1. ", "](", "![", "&a ", "*a", "!!", "${", "//", "/*", "{a,"),
    *(
        "\x1b[31m",
        "\x1b[38;5;",
        "\x1b]8;;",
        "@@ -1 +1 @@\n",
        "<script>",
        "%00",
        "null",
        "NaN",
        "AND",
        "NEAR(",
        "9" * 30,
    ),
]
VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "x" * 5000, "9" * 5000, "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "<script>a</script>"),
    *([], {}, [None], [[]], [{}], ["x"], {"": None}, {"type": "text"}, json.loads("[" * 55 + "]" * 55)),
]


def rounds(count):
    """A source of chance for each round, so that one round's input does not depend on another's."""
    return (random.Random(f"{SEED}/{number}") for number in range(count * SCALE))


def damage_text(chance, text):
    for _ in range(chance.randint(1, 4)):
        start = chance.randint(0, len(text))
        end = start + chance.choice((0, 0, 0, 1, 5, 40))
        scrap = chance.choice((chance.choice(SCRAPS), chance.choice(SCRAPS), text[start : start + 9], ""))
        text = text[:start] + scrap * chance.choice((1, 1, 1, 1, 1, 2, 3, 70, 1500)) + text[end:]
    return text


def with_a_repeated_piece(chance, text):
    """A function that makes the text as long as it is asked to, by repeating a few of its signs or a scrap."""
    signs = re.findall(r"\w+|.", text, re.DOTALL)
    start = chance.randrange(len(signs))
    own = "".join(signs[start : start + chance.choice((1, 1, 2, 2, 3, 4))])
    piece = chance.choice((own, own, own[0], chance.choice(SCRAPS), chance.choice(" \n(`")))
    before, after = "".join(signs[:start]), chance.choice(("".join(signs[start:]), "\1!"))
    return lambda length: before + piece * (length // len(piece)) + after


def damage_bytes(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        start = chance.randint(0, len(data))
        data[start : start + chance.choice((1, 1, 1, 4))] = chance.choice((chance.randbytes(1), b"\xff" * 4, b"\0"))
    return bytes(data)


def damage(chance, value):
    """A copy of a JSON value in which a few places are odd, missing, repeated, or hold another place's value."""
    root = [json.loads(json.dumps(value))]
    for _ in range(chance.randint(1, 3)):
        places = list(_places(root[0]))
        if not places:
            break
        (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
        match chance.randrange(6):
            case 0:
                del holder[key]
            case 1:
                holder[key] = json.loads(json.dumps(other[other_key]))
            case 2 | 3 if isinstance(holder[key], str):
                holder[key] = damage_text(chance, holder[key])
            case 2 if isinstance(holder, list):
                holder.append(holder[key])
            case _:
                holder[key] = json.loads(json.dumps(chance.choice(VALUES)))
    return root[0]


def _places(value, depth=8):
    if depth and isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key], depth - 1)


@contextmanager
def trying(input, *refusals):
    """Lets these exceptions pass, and names the input for any other, or for too much computing."""
    start = time.process_time()
    try:
        yield
    except refusals:
        pass
    except Exception as error:
        error.add_note(f"Input: {input!r:.3000}")
        raise
    assert time.process_time() - start < SLOWEST_SECONDS, f"{input!r:.3000}"


def assert_showable(session):
    """The page draws a row that says so for an event that it cannot show, and logs the fault."""
    for path in (f"/s/{session.id}", *(f"{session.path}/export?format={kind}" for kind in ("html", "markdown"))):
        page = session.app.http.get(path)
        assert page.is_success and ("markdown" in path or "<script>a" not in page.text), path
    assert_no_fault(session.app)


def assert_no_fault(app):
    log = app.log.read_text()
    assert " ERROR " not in log, log[-5000:]
