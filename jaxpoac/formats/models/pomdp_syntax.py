"""The words and statements of a `.POMDP` file, apart from what they mean."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxpoac.core.errors import InputError, unknown_name

DECLARATIONS = ("discount", "values", "states", "actions", "observations")
ENTRIES = ("T", "O", "R")
_KEYWORDS = (*DECLARATIONS, "start", *ENTRIES)
_NO_POSITION = {":", "", *_KEYWORDS}
_RESERVED = {*_KEYWORDS, "uniform", "identity", "reset", "include", "exclude", "reward", "cost"}

_NAME = re.compile(r"[^\W\d_][\w-]*")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_LOOSE_SIGN = re.compile(r"(?<!\S)([-+])\s+(?=[0-9.])")
_COUNT = re.compile(r"[0-9]{1,100}")


class Word(NamedTuple):
    text: str
    line: int

    def refuse(self, cause: object) -> InputError:
        return InputError(f"line {self.line}: {cause}")

    def __str__(self) -> str:
        return repr(self.text if len(self.text) <= 40 else f"{self.text[:40]}...")

    def whole_number(self) -> int | None:
        return int(self.text) if _COUNT.fullmatch(self.text) else None

    def number(self) -> float:
        if not _NUMBER.fullmatch(self.text):
            raise self.refuse(f"Expected a number, not {self}.")
        if math.isinf(value := float(self.text)):
            raise self.refuse(f"The number {self} is too large.")
        return value


class Statement(NamedTuple):
    """`keyword: body`, or for an entry `keyword: position : position body`."""

    keyword: Word
    positions: list[Word]
    body: list[Word]


def is_name(text: str) -> bool:
    return text not in _RESERVED and _NAME.fullmatch(text) is not None


def statements(text: str) -> Iterator[Statement]:
    """Each is given before the rest of the text is looked at."""
    # Blanks after the end make every look-ahead safe.
    words = itertools.chain(_words(text), itertools.repeat(Word("", 0)))
    word, ahead = next(words), next(words)

    def opens_start_set() -> bool:
        return word.text == "start" and ahead.text in ("include", "exclude")

    while word.text:
        keyword = word
        if opens_start_set():
            keyword, ahead = Word(f"start {ahead.text}", keyword.line), next(words)
        elif keyword.text not in _KEYWORDS:
            raise _not_a_statement(keyword)
        if ahead.text != ":":
            raise keyword.refuse(f"Expected a colon after {keyword}.")
        word, ahead, positions, body = ahead, next(words), [], []
        while keyword.text in ENTRIES and word.text == ":":
            if ahead.text in _NO_POSITION:
                raise word.refuse("Expected a name, an index or * after the colon.")
            positions.append(ahead)
            word, ahead = next(words), next(words)
        if not positions:
            word, ahead = ahead, next(words)
        while word.text and ahead.text != ":" and not opens_start_set():
            body.append(word)
            word, ahead = ahead, next(words)
        # Say what stopped the body before blaming the body for its length.
        if word.text and word.text not in _KEYWORDS:
            raise _not_a_statement(word)
        yield Statement(keyword, positions, body)


def _not_a_statement(word: Word) -> InputError:
    if is_name(word.text[:40]):
        return word.refuse(unknown_name("statement", word.text[:40], _KEYWORDS))
    return word.refuse(f"Expected a statement such as 'states:' or 'T:', not {word}.")


def _words(text: str) -> Iterator[Word]:
    def of_line(number: int, line: str) -> list[Word]:
        code = line.partition("#")[0].replace(":", " : ").replace("*", " * ")
        if "-" in code or "+" in code:
            code = _LOOSE_SIGN.sub(r"\1", code)
        # A file has millions of words, and this takes half as long as `Word(part, number)`.
        return [tuple.__new__(Word, (part, number)) for part in code.split()]

    lines = io.StringIO(text, newline="\n")
    return itertools.chain.from_iterable(map(of_line, itertools.count(1), lines))
