import contextlib
import gc
import io
import tempfile
from functools import cache

import pytest

from berth.cli.main import main
from tests.release.fixture_files import ROOT


@pytest.fixture(scope="session")
def ask():
    """Runs a command line in this process, once however often it is asked. Gives the exit status and the output."""

    @cache
    def run(line):
        with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryFile("w+") as out:
            patch.chdir(ROOT)
            patch.setenv("OPENBLAS_NUM_THREADS", "1")
            patch.setattr("sys.argv", ["berth", *line.split()])
            with (
                contextlib.redirect_stdout(out),
                contextlib.redirect_stderr(io.StringIO()) as err,
                pytest.raises(SystemExit) as ended,
            ):
                main()
            gc.unfreeze()
            assert ended.value.code in (0, 1), err.getvalue()
            out.seek(0)
            return ended.value.code, out.read()

    return run
