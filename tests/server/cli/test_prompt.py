import os
import threading
import time

import pytest

from broker.errors import RequestError
from server.cli import prompt


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of a pipe that is this process's stdin."""
    monkeypatch.setattr(prompt, "FIRST_BYTE_SECONDS", 0.02)
    before, (reading, writing) = os.dup(0), os.pipe()
    os.dup2(reading, 0)
    with open(writing, "wb", buffering=0) as file:
        yield file
    os.dup2(before, 0)
    os.close(before)
    os.close(reading)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_is_piped_follows_the_words(pipe, encoding):
    pipe.write("Höhe\r\n".encode(encoding))
    pipe.close()
    assert prompt.read_prompt(["Review", "this"], None, pytest.fail) == "Review this\n\nHöhe"


def test_a_silent_pipe_is_left_with_a_note_unless_there_is_a_dash(pipe):
    notes = []
    assert prompt.read_prompt(["Go"], None, notes.append) == "Go" and "Add - to wait" in notes[0]
    with pytest.raises(TimeoutError):
        prompt.read_prompt(["Go", "-"], time.monotonic(), pytest.fail)
    threading.Timer(0.1, lambda: (pipe.write(b"late"), pipe.close())).start()
    assert prompt.read_prompt(["Go", "-"], None, pytest.fail) == "Go\n\nlate"


def test_bytes_that_are_not_text_are_refused(pipe):
    pipe.write(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    pipe.close()
    with pytest.raises(RequestError, match="--file"):
        prompt.read_prompt(["Look"], None, pytest.fail)
