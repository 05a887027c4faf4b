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
