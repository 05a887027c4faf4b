import gc
import io
from typing import NamedTuple

import pytest

from berth.cli.main import main
from tests.builders import as_list


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def berth(monkeypatch, capsys):
    """Runs a command line in this process, with the manifests on standard input."""
    monkeypatch.setenv("KUBECONFIG", "/dev/null")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(line, *manifests):
        monkeypatch.setattr("sys.argv", ["berth", *line.split()])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_list(*manifests).encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return Run(ended.value.code, *capsys.readouterr())

    yield run
    gc.unfreeze()
