"""A hook for MkDocs, which replaces `<!-- help: COMMAND -->` with that command's help.

It also replaces `<!-- settings -->` with their table.
"""

import contextlib
import io
import re

from jaxpoac.cli.flags import parse
from jaxpoac.core.settings import NETWORK_METHODS, SETTINGS


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = markdown.replace("<!-- settings -->", _settings())
    return re.sub(r"<!-- help: (\w+) -->", lambda found: _section(found[1]), markdown)


def _settings() -> str:
    rows = [["Setting", *NETWORK_METHODS, "Meaning"], ["---"] * 4]
    for name, own in SETTINGS.items():
        defaults = (own.defaults.get(method, "absent") for method in NETWORK_METHODS)
        rows.append([f"`{name}`", *(str(x or "by the task") for x in defaults), own.summary])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _section(command: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        parse([command, "--help"])
    return f"## {command}\n\n```text\n{text.getvalue()}```\n"
