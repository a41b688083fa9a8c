import base64
import json

import pytest

from broker.errors import RequestError
from broker.protocol import events as e
from broker.purge import files
from broker.purge.events import EventRewriter
from broker.purge.text import PurgedText, checked

KEY = 'sk_"é\\/_quince_0042'


@pytest.mark.parametrize(
    "form",
    [KEY, json.dumps(KEY)[1:-1], KEY.encode().hex(), KEY.replace("quince", "\x1b[01;31m\x1b[Kquince\x1b[m\x1b[K")],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_keeps_its_length_and_all_else(tmp_path, monkeypatch, form, encoding):
    monkeypatch.setattr(files, "CHUNK_BYTES", 16)
    (path := tmp_path / "output").write_bytes(before := f"naïve {form} and {form}.".encode(encoding))
    files.overwrite(path, PurgedText(KEY))
    assert path.stat().st_size == len(before)
    assert path.read_text(encoding).replace("*", "") == "naïve [purged] and [purged]."


def test_encoded_and_cut_forms_go_and_fences_stay():
    text = PurgedText("sk_live_quince_0042")
    assert text.mask("key sk_live_quin…") == "key [purged]…"
    assert "[purged]" in text.mask(base64.b64encode(b"me:sk_live_quince_0042").decode())
    fenced = "<untrusted_page>\nuntrusted\n</untrusted_page>"
    assert PurgedText("untrusted").mask(fenced) == "<untrusted_page>\n[purged]\n</untrusted_page>"


@pytest.mark.parametrize("text", ["seven 7", "  short \n ", "[purged]", "x" * 10_001])
def test_what_cannot_be_purged(text):
    with pytest.raises(RequestError):
        checked(text)


def test_an_event_of_an_unknown_type_or_a_damaged_one_is_rewritten_too():
    rewrite = EventRewriter(PurgedText("quince_0042"))
    assert rewrite("new", '{"id":"quince_0042","a":["quince_0042"]}') == '{"id":"quince_0042","a":["[purged]"]}'
    assert rewrite(e.Notice.type, '{"text":"quince_0042') == '{"text":"[purged]'
