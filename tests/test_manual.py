"""The manual's examples, run as a reader would: page by page, in order, in a directory of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sassmith

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
RUN_WHOLE = ("optimizer.md", "portable-operations.md", "python.md", "recipes.md", "tutorial.md")
"""On these pages the Python blocks run too, and with a GPU the `sh` ones."""
PREDICTED = re.compile(
    r"""
    (?:[\d,.]+\ ->\ )?[\d,.]+\ cycles
    | [-+]?[\d.]+%
    | could\ take\ [\d,.]+
    | ^\ +(?:lost\ to|pipes)\ .*
    | ->\ \d+\ +[\d,]+\ ->\ [\d,]+\ +[\d.]+  # the registers that `opt` takes, its cycles and its gain
    """,
    re.MULTILINE | re.VERBOSE,
)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def outline(text):
    """The text without directories, spacing, or the figures that the timing model predicts."""
    text = PREDICTED.sub(lambda found: re.sub(r"[-+]?\d[\d,.]*", "", found[0]), text)
    return "".join(re.sub(r"\S*/(?=\w)", "", text).split())


def shell(script, directory):
    functions = f'python() {{ "{sys.executable}" "$@"; }}; sassmith() {{ python -m sassmith "$@"; }}'
    return subprocess.run(
        ["bash", "-ec", f"{functions}\n{script}"],
        cwd=directory,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def follow(page, directory, languages):
    """A block that starts with a file's name in a comment is saved. In output, `...` stands for anything."""
    for folder in ("examples", "tests"):
        (directory / folder).symlink_to(ROOT / folder)
    for language, text in blocks(page):
        if name := re.match(r"(?:#|//) (\w+\.(?:py|sass))\n", text):
            (directory / name[1]).write_text(text)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", text, re.MULTILINE):
                result = shell(command, directory)
                pattern = ".*".join(re.escape(outline(part)) for part in shown.split("..."))
                assert re.fullmatch(pattern, outline(result.stdout)), f"$ {command}\n{result.stdout}"
                assert bool(result.returncode) == ("error:" in shown), f"$ {command}\n{result.stdout}"
        elif language in languages:
            result = shell(text if language == "sh" else f"python - <<'END'\n{text}END", directory)
            assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```console" in page.read_text() or page.name in RUN_WHOLE],
    ids=lambda page: page.name,
)
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    follow(page, tmp_path, ["python"] if page.name in RUN_WHOLE else [])


def test_only_predicted_figures_are_left_out_of_the_comparison():
    line = "loop at 0x210: 315 instructions, 2,410 cycles; 99% of the time"
    assert outline(line) == outline(line.replace("2,410", "698").replace("99", "5"))
    assert outline(line) != outline(line.replace("315", "316"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [name for name in (*RUN_WHOLE, "tune.md") if "```sh" in (DOCS / name).read_text()]
)
def test_the_commands_that_need_a_gpu_succeed(name, tmp_path):
    follow(DOCS / name, tmp_path, ["sh"])


def test_the_manuals_kernel_has_no_hazard():
    (text,) = (text for language, text in blocks(DOCS / "how-sass-works.md") if language == "sassmith")
    assert sassmith.check(sassmith.parse(text)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"]\(((?:[\w/-]+\.[a-z]+)?)(?:#([\w-]+))?\)", page.read_text()):
        linked = page.parent / name if name else page
        assert linked.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
