"""A hook for MkDocs, which replaces `<!-- help: COMMAND -->` with that command's help."""

import contextlib
import io
import re

from jaxpoac.cli.flags import parse


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"<!-- help: (\w+) -->", lambda found: _section(found[1]), markdown)


def _section(command: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        parse([command, "--help"])
    return f"## {command}\n\n```text\n{text.getvalue()}```\n"
