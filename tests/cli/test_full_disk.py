"""No room for the output is one line and status 2, and leaves no half-written result."""

import json
from pathlib import Path

import pytest

from tests.builders import node
from tests.cli.test_interrupts import ending, start

SMALL_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@pytest.fixture
def dump(tmp_path):
    (path := tmp_path / "dump.json").write_text(json.dumps(node("a")))
    return path


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["snapshot -f {}", "plan -f {}", "crds", "--version"])
def test_a_full_disk(dump, line):
    with Path("/dev/full").open("wb") as full:
        error, status = ending(start(line.format(dump), stdout=full))
    assert (error, status) == (b"Error: cannot write the output: No space left on device.\n", 2)


def test_a_limit_on_the_size_of_files(dump, tmp_path):
    with (path := tmp_path / "out.yaml").open("wb") as output:
        before = f"import sys; sys.dont_write_bytecode = True; {SMALL_FILES}"
        error, status = ending(start(f"snapshot -o yaml -f {dump}", before, stdout=output))
    assert (error, status, path.read_bytes()) == (b"Error: cannot write the output: File too large.\n", 2, b"")
