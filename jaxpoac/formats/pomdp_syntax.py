"""The words and statements of a `.POMDP` file, apart from what they mean."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxpoac.core.errors import InputError, unknown_name

DECLARATIONS = ("discount", "values", "states", "actions", "observations")
ENTRIES = ("T", "O", "R")
_KEYWORDS = (*DECLARATIONS, "start", *ENTRIES)
_RESERVED = {*_KEYWORDS, "uniform", "identity", "reset", "include", "exclude", "reward", "cost"}

_NAME = re.compile(r"[^\W\d_][\w-]*")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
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
    words = _words(text)
    # Two blanks at the end make every look-ahead safe.
    texts = [word.text for word in words] + ["", ""]

    def opens_start_set(at: int) -> bool:
        return texts[at] == "start" and texts[at + 1] in ("include", "exclude")

    at = 0
    while at < len(words):
        keyword = words[at]
        if opens_start_set(at):
            at += 1
            keyword = Word(f"start {texts[at]}", keyword.line)
        elif keyword.text not in _KEYWORDS:
            raise _not_a_statement(keyword)
        if texts[at + 1] != ":":
            raise keyword.refuse(f"Expected a colon after {keyword}.")
        at += 1
        positions = []
        while keyword.text in ENTRIES and texts[at] == ":":
            if texts[at + 1] in (":", "", *_KEYWORDS):
                raise words[at].refuse("Expected a name, an index or * after the colon.")
            positions.append(words[at + 1])
            at += 2
        first = at = at + (not positions)
        while texts[at] and texts[at + 1] != ":" and not opens_start_set(at):
            at += 1
        # Say what stopped the body before blaming the body for its length.
        if texts[at] and texts[at] not in _KEYWORDS:
            raise _not_a_statement(words[at])
        yield Statement(keyword, positions, words[first:at])


def _not_a_statement(word: Word) -> InputError:
    if is_name(word.text[:40]):
        return word.refuse(unknown_name("statement", word.text[:40], _KEYWORDS))
    return word.refuse(f"Expected a statement such as 'states:' or 'T:', not {word}.")


def _words(text: str) -> list[Word]:
    words = []
    for number, line in enumerate(text.split("\n"), start=1):
        code = line.partition("#")[0].replace(":", " : ").replace("*", " * ")
        # A sign may stand apart from its number.
        code = re.sub(r"(?<!\S)([-+])\s+(?=[0-9.])", r"\1", code)
        words += [Word(part, number) for part in code.split()]
    return words
