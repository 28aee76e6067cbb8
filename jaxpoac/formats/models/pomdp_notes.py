"""Comments that keep what a `.POMDP` file's own grammar cannot hold. Other readers skip them."""

import re
import unicodedata
from urllib.parse import quote, unquote

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import FORMAT_VERSION, check_version
from jaxpoac.formats.models.pomdp_syntax import Statement, Word, is_name

_STAMP = re.compile(r"#\s*jaxpoac\s+format\s*[=:]\s*([0-9]{1,9})\b(.*)", re.I)
_HORIZON = re.compile(r"[\s,;]*horizon\s*[=:]\s*([0-9]{1,99})(?![\w.]|,[0-9])", re.I)
_NAME = re.compile(r"#[ \t]*jaxpoac[ \t]+name[ \t]+(\S+)[ \t]+(\S+)")
_START = re.compile(r"#[ \t]*jaxpoac[ \t]+start[ \t]*:(.*)")


def stamp(horizon: int | None) -> str:
    return f"# jaxpoac format={FORMAT_VERSION}{'' if horizon is None else f' horizon={horizon}'}"


def stamped_horizon(text: str) -> int | None:
    if not (found := _STAMP.search(text)):
        return None
    check_version(int(found[1]))
    if horizon := _HORIZON.match(found[2]):
        return int(horizon[1])
    if "horizon" in found[2].lower():
        raise InputError(f"line {_line(found)}: Write the horizon as in '{stamp(10)}'.")
    return None


def ascii_names(names: set[str]) -> dict[str, str]:
    """A stand-in, unlike any other name, for each that the grammar or ASCII cannot hold."""
    taken, stand_ins = set(names), dict[str, str]()
    for name in sorted(name for name in names if not (name.isascii() and is_name(name))):
        plain = re.sub(r"[^\w-]", "", unicodedata.normalize("NFKD", name), flags=re.ASCII)
        if plain in taken or not is_name(plain):
            plain = f"n{len(stand_ins)}-{plain}"
        while plain in taken:
            plain += "_"
        taken.add(plain)
        stand_ins[name] = plain
    return stand_ins


def name_note(name: str, stand_in: str) -> str:
    return f"# jaxpoac name {stand_in} {quote(name)}"


def noted_names(text: str) -> dict[str, str]:
    """The true name of each stand-in."""
    return {stand_in: unquote(name) for stand_in, name in _NAME.findall(text)}


def start_note(chances: str) -> str:
    return f"# jaxpoac start: {chances}"


def noted_start(text: str) -> Statement | None:
    if not (found := _START.search(text)) or not found[1].split():
        return None
    line = _line(found)
    return Statement(Word("start", line), [], [Word(part, line) for part in found[1].split()])


def _line(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
