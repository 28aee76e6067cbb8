"""The Python blocks of each page of the manual run as written, top to bottom."""

import re
from pathlib import Path

import pytest

from jaxpoac.core.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\s*?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def python_of(text):
    """The blocks alone, on their own lines, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


PAGES = {
    page.relative_to(ROOT).as_posix(): code
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
    if (code := python_of(page.read_text(encoding="utf-8")))
}


def test_blocks_keep_their_line_numbers():
    page = "Text\n```python\na = 1\n```\n```sh\nls\n```\n```python\nb = 2\n```\n"
    assert python_of(page) == "\n\na = 1\n\n\n\n\n\nb = 2\n"


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        exec(compile(PAGES[page], str(ROOT / page), "exec"), {"__name__": "__main__"})
    except ModuleNotFoundError as error:
        if error.name in ("gymnax", "gymnasium"):
            pytest.skip(str(error))
        raise
    except InputError as error:
        if "optional extra" in str(error):
            pytest.skip(str(error))
        raise
