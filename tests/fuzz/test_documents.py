"""A damaged document is read or refused. Its reader runs in a process of its own, which a limit would end."""

import io
import json
import re
import zipfile

import pytest

from tests.support import documents
from tests.support.fuzz import SCALE, damage, damage_bytes, damage_text, rounds, trying
from tests.support.web import text_pdf
from tools.documents.converters.main import convert
from tools.documents.reader import read_document
from tools.errors import ToolError

OFFICE = (documents.lease, documents.budget, documents.talk)
NUMBERS = ("-1", "0", "1e999", "NaN", "99999", "2147483647", "9" * 30, "A1:XFD1048576", "XFD1048576", "")
VALUE = re.compile(r'(?<==")[^"]{1,20}(?=")|(?<=>)[^<]+(?=<)')
ELEMENT = re.compile(r"<([\w:]+)\b[^<>]*(?:/>|>[^<]*</\1>)")


def damaged_office_file(chance, good):
    """Damages a part inside the zip, and mostly leaves it well-formed."""
    with zipfile.ZipFile(io.BytesIO(good)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    names = [name for name in parts if name.endswith((".xml", ".rels"))]
    for name in chance.choices(names, [len(parts[name]) for name in names], k=2):
        text = parts[name].decode(errors="replace")
        if places := [*VALUE.finditer(text), *ELEMENT.finditer(text)]:
            old = chance.choice(places)
            new = old[0] * chance.choice((0, 2, 300)) if old.re is ELEMENT else chance.choice(NUMBERS)
            text = text[: old.start()] + new + text[old.end() :]
        parts[name] = (damage_text(chance, text) if chance.random() < 0.1 else text).encode(errors="replace")
    return documents.zipped(parts)


@pytest.mark.parametrize("make", OFFICE)
def test_no_number_in_an_office_file_makes_it_slow(make):
    for chance in rounds(10):
        with trying(data := damaged_office_file(chance, make()), Exception):  # The worker reports any as damage.
            convert(io.BytesIO(data), "office")


@pytest.mark.parametrize("format", ["office", "notebook", "pdf"] if SCALE > 1 else ["office"])
async def test_the_worker_answers_with_a_document_or_a_refusal(format, tmp_path):
    for number, chance in enumerate(rounds(1)):
        if format == "office":
            data = damaged_office_file(chance, chance.choice(OFFICE)())
        elif format == "notebook":
            data = json.dumps(damage(chance, json.loads(documents.notebook()))).encode()
        else:
            data = damage_bytes(chance, text_pdf("Tea", "Milk"))
        (path := tmp_path / str(number)).write_bytes(data)
        with path.open("rb") as file, trying(data, ToolError):
            await read_document(file, format)
