"""Runs the manual's commands that need no cluster, and checks the flags and links of the rest."""

import contextlib
import re
import shlex

import pytest
from typer.main import get_command

from berth.cli.main import app
from tests.builders import EXAMPLES
from tests.cli.conftest import berth  # noqa: F401

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        block for page in PAGES for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)


def command_lines():
    """From blocks and from running text, without what follows a pipe, a redirection or a comment."""
    lines = [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines()]
    lines += [span for page in PAGES for span in re.findall(r"`(berth [^`\n]+)`", page.read_text())]
    return sorted({re.split(r" +[|>#&]", line)[0] for line in lines if line.startswith("berth ")})


@pytest.fixture
def run(berth, monkeypatch):  # noqa: F811
    """Runs a documented command line in this process, from the top of the repository."""
    monkeypatch.chdir(ROOT)
    return lambda line: berth(" ".join(shlex.split(line)[1:]))


@pytest.mark.parametrize("line", [each for each in command_lines() if "-f examples/" in each and "sandbox" not in each])
def test_an_example_runs(run, line):
    result = run(line)
    assert (result.status in (0, 1), bool(result.out)) == (True, True), result.err


def test_every_documented_command_and_flag_exists():
    unknown, top = [], get_command(app)
    for line in command_lines():
        command, words = top, shlex.split(line)[1:]
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        unknown += [(line, word) for word in words if word.startswith("--") and word not in known]
    assert unknown == []


@pytest.mark.parametrize("block", sorted(set(blocks("console"))), ids=lambda block: block.partition("\n")[0])
def test_the_output_shown_is_real(run, block):
    """A line of three dots stands for any lines."""
    line, *shown = block.splitlines()
    pattern = "".join(r"(.*\n)*" if each == "..." else re.escape(each) + "\n" for each in shown)
    output = run(line.removeprefix("$ ")).out
    assert re.fullmatch(pattern, output), output


def test_the_index_leads_to_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and f"{page.name})" not in index] == []


def test_the_python_example_runs(capsys):
    with contextlib.chdir(ROOT):
        exec(*blocks("python"), {})
    assert capsys.readouterr().out.startswith("add 2 to general\n")


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        return {
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.+)", page.read_text(), re.M)
        }

    links = [
        (page, *target.partition("#")[::2]) for page in PAGES for target in re.findall(r"\]\(([^)]+)\)", prose(page))
    ]
    targets = [
        (page.name, page.parent / path if path else page, anchor) for page, path, anchor in links if "://" not in path
    ]
    assert [each for each in targets if not each[1].exists() or (each[2] and each[2] not in anchors(each[1]))] == []
