"""The examples and commands of each page of the manual run as written, top to bottom."""

import re
import shlex
from pathlib import Path

import pytest

from benchmarks.field import pages, tables
from benchmarks.field import records as runs
from jaxpoac.cli.main import main
from jaxpoac.core.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compilation")
ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.relative_to(ROOT).as_posix(): text
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(text := page.read_text(encoding="utf-8"))
}


def labels(output):
    """What heads each row. The figures beside it depend on rounding."""
    return {line.split("  ")[1] for line in output.splitlines() if re.match(r"  [A-Z]", line)}


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(PAGES[page]):
        language, code = block.groups()
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            # On its own lines, so that a traceback points into the page.
            code = "\n" * PAGES[page].count("\n", 0, block.start(2)) + code
            try:
                exec(compile(code, str(ROOT / page), "exec"), names)
            except InputError as error:
                if "optional extra" in str(error):
                    pytest.skip(str(error))
                raise
        elif language == "sh":
            for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "scripts/test" or main(words) == 0, words
        elif language == "text":
            assert set() < labels(code) <= labels(capsys.readouterr().out)


def test_the_tables_of_scores_are_made_from_the_records():
    """`python -m benchmarks.field.pages` mends a failure."""
    made, shown = tables.tables(tables.Scores(runs.read(runs.PUBLISHED))), []
    for page in ROOT.glob("docs/**/*.md"):
        text = page.read_text(encoding="utf-8")
        assert text == pages.with_tables(text, made), page
        shown += [name for _, name in pages.TABLE.findall(text)]
    assert sorted(shown) == sorted(made)


def test_the_readme_quotes_the_records_on_popgym():
    _, whole, built_on, others = tables.tables(tables.Scores(runs.read(runs.PUBLISHED)))[
        "popgym-means"
    ]
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert f"a mean of {float(whole[2]):.2f} and a median of {float(whole[3]):.2f}" in readme
    for _, _, ours, _, theirs in (built_on, others):
        assert f"{float(ours):.2f} against {float(theirs):.2f}" in readme


def test_every_record_names_a_commit_with_no_changes_on_top():
    for run, record in runs.read(runs.PUBLISHED).items():
        assert re.fullmatch("[0-9a-f]{7,}", record["commit"]), run
