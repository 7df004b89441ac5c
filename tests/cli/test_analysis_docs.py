import re
import shlex
from pathlib import Path

import pytest

import sassmith as library

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def outline(text):
    """Without the figures, which follow the model, and without directories."""
    return re.sub(r"\d[\d,.]*|\S*/", "", text).split()


@pytest.mark.parametrize("page", ["analyze.md", "isa.md"])
def test_the_commands_print_what_the_page_shows(sassmith, tmp_path, page):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    commands = re.findall(
        r"^\$ sassmith (.*)\n((?:[^$\n].*\n|\n)*)", "".join(blocks(page, "console")), re.MULTILINE
    )
    assert commands
    for command, shown in commands:
        assert outline(sassmith(*shlex.split(command)).stdout) == outline(shown)


def test_the_manuals_kernel_has_no_hazard():
    (text,) = blocks("how-sass-works.md", "sassmith")
    assert library.check(library.parse(text)) == []
