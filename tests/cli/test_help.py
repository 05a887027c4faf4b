import re
import subprocess
import sys

import pytest
from typer.main import get_command

from berth.cli.main import app


def commands(group, above=""):
    yield above
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{above} {name}")


@pytest.mark.parametrize("command", list(commands(get_command(app))))
def test_every_help_has_an_example(berth, command):
    assert "Example: " in berth(f"{command} --help").out


def test_help_imports_nothing_heavy():
    script = "import sys, berth.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "aiohttp", "msgspec", "yaml", "jinja2"} & set(loaded) == set()


def test_the_shell_completes_commands(berth, monkeypatch):
    for name, value in (("_BERTH_COMPLETE", "complete_bash"), ("COMP_WORDS", "berth doc"), ("COMP_CWORD", "1")):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys.modules["__main__"], "__package__", None)  # as when it runs as a script
    assert berth("").out.split() == ["doctor"]


def test_run_lists_each_flag_once_under_its_controller(berth):
    heading, listed = "", []
    for line in berth("run --help").out.splitlines():
        heading = line if line[:1].isalpha() else heading
        listed += [(flag, heading) for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", line)]
    command = get_command(app).commands["run"]
    flags = [name for parameter in command.params for name in parameter.opts if name.startswith("--")]
    assert sorted(flag for flag, _ in listed) == sorted([*flags, "--help"])
    assert len({heading for _, heading in listed}) == len(command.headings) + 1
    assert {("--help", "Options:"), ("--rescue", "Guard:"), ("--resync", "Placement:")} <= set(listed)
