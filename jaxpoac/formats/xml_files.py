"""XML files as trees whose elements know their line."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
from jaxtyping import Float

from jaxpoac.core.errors import InputError, printable
from jaxpoac.formats.files import PathLike

_LINE = " line"
"""No attribute in a file can have this name."""


def read_xml(path: PathLike, root: str) -> Element:
    parser, builder, opened = expat.ParserCreate(), TreeBuilder(), []

    def start(tag: str, attributes: dict[str, str]) -> None:
        opened.append(builder.start(tag, attributes | {_LINE: str(parser.CurrentLineNumber)}))

    def entity(name: str, *_: object) -> None:
        raise InputError(
            f"line {parser.CurrentLineNumber}: The entity {name[:40]!r} is defined here, and "
            "entity definitions are not read."
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(opened.pop().tag)
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, entity
    with open(path, "rb") as file:
        try:
            parser.ParseFile(file)
        except InputError:
            raise
        # The last two come from an encoding that the parser lacks.
        except (expat.ExpatError, LookupError, ValueError) as error:
            inside = f", inside {describe(opened[-1])}" if opened else ""
            raise InputError(f"Malformed XML{inside}: {printable(str(error))[:200]}.") from None
    tree = builder.close()
    if tree.tag != root:
        raise refusal(tree, f"The root element must be <{root}>.")
    return tree


def describe(element: Element) -> str:
    return f"<{printable(element.tag[:40])}> at line {element.get(_LINE)}"


def refusal(element: Element, cause: object) -> InputError:
    return InputError(f"{describe(element)}: {cause}")


def only_child(element: Element, tag: str) -> Element:
    if len(found := element.findall(tag)) != 1:
        raise refusal(element, f"It needs one <{tag}>, and has {len(found)}.")
    return found[0]


def attribute(element: Element, name: str) -> str:
    if not (text := element.get(name, "").strip()):
        raise refusal(element, f"It lacks the attribute {name}.")
    return text


def words_in(element: Element) -> list[str]:
    if len(element):
        raise refusal(element[0], f"Only text can stand inside <{element.tag[:40]}>.")
    return (element.text or "").split()


def numbers_in(element: Element, count: int) -> Float[np.ndarray, " count"]:
    words = words_in(element)
    try:
        return numbers_of(words, count)
    except InputError as error:
        raise refusal(element, error) from None


def numbers_of(words: list[str], count: int) -> Float[np.ndarray, " count"]:
    try:
        numbers = np.array([*map(float, words)])
    except ValueError as error:
        raise InputError(f"Expected numbers, but {str(error)[:80]}.") from None
    if not np.isfinite(numbers).all():
        raise InputError("Every number must be finite.")
    if len(numbers) != count:
        raise InputError(f"Expected {count:,} numbers, but there are {len(numbers):,}.")
    return numbers


def whole_number(element: Element, text: str, least: int, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 40 and least <= int(text) <= most):
        raise refusal(
            element, f"Expected a whole number from {least} to {most:,}, not {text[:40]!r}."
        )
    return int(text)
