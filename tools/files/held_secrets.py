"""Keeps a file's secrets through a change by the model, which has seen only their placeholders."""

from collections.abc import Iterable
from itertools import count

from tools.common.masking import PLACEHOLDER, Masker
from tools.errors import ToolError

PRIVATE_USE = 0x100000


class HeldSecrets:
    """Turns each secret of a file, and its placeholder in the model's text, into one and the same character.

    An edit can then move or remove a secret, but cannot match or change a part of it.
    """

    def __init__(self, masker: Masker, name: str, text: str, given: Iterable[str], *, is_replaced: bool) -> None:
        """`given` are the model's texts. `is_replaced` says that they take the place of all of `text`."""
        self._placeholders: dict[str, str] = {}
        self._spellings: dict[int, str] = {}
        given, self.text = list(given), text
        unused = (code for code in count(PRIVATE_USE) if not any(chr(code) in each for each in (text, *given)))
        for placeholder, spelling in masker.spellings.items():
            # `read` shows CRLF as LF.
            held = next((each for each in (spelling, spelling.replace("\n", "\r\n")) if each in self.text), None)
            if held:
                code = next(unused)
                self._placeholders[placeholder], self._spellings[code] = chr(code), held
                self.text = self.text.replace(held, chr(code))
        for found in (found for each in given for found in PLACEHOLDER.finditer(each)):
            is_held, is_literal = found[0] in self._placeholders, found[0] in text
            if is_held and is_literal:
                raise ToolError(f"Not written: {name} holds both {found[0]} and its value. Edit around them.")
            # The secret may also have been changed or removed since the model read the file.
            if not (is_held or is_literal) and (self._spellings or is_replaced or masker.names_in(found[0])):
                raise ToolError(
                    f"Not written: {found[0]} stands for a value that is not in {name}. If you have read it there, "
                    "read the file again. To put a secret into a file, use bash with `secrets`. If you mean these very "
                    "characters, add them with edit."
                )

    def hide(self, given: str) -> str:
        """Returns one of the model's texts in the terms of `text`."""
        return PLACEHOLDER.sub(lambda found: self._placeholders.get(found[0], found[0]), given)

    def restore(self, text: str) -> str:
        return text.translate(self._spellings) if self._spellings else text

    def describe(self, message: str) -> str:
        """Returns a message that quotes `text` as the model has seen that."""
        return message.translate({ord(each): placeholder for placeholder, each in self._placeholders.items()})
