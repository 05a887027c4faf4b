"""The `exec` updater lets the user's command finish, keeps its output, and never starts a second beside it."""

import asyncio
from types import SimpleNamespace

import pytest

from berth.upgrade.live.owner import EXEC_RUNNING
from berth.upgrade.live.updaters.command import CommandUpdater
from berth.upgrade.live.updaters.detached import DetachedCommand
from berth.upgrade.live.updaters.updater import UpdateFailedError
from tests import builders as make
from tests.api import eventually
from tests.upgrade.fake_api import FakeApi, confirmed, until

pytestmark = pytest.mark.usefixtures("quick_polls")


class Scene:
    """A node whose command prints a line, waits for `finish`, and prints another."""

    def __init__(self, folder):
        self.api = FakeApi(make.node("n", status={"nodeInfo": {"bootID": "first"}}))
        self.gate, self.said, self.files = folder / "gate", [], DetachedCommand("n", "n")
        self.script = f"echo begun; until test -s {self.gate}; do sleep 0.02; done; echo ended; exit $(cat {self.gate})"

    async def start(self, started_at=0, reboots=False):
        self.updater = CommandUpdater(self.api, self.script, reboots, "june", self.said.append)
        await self.updater.take_over([], started_at)
        return asyncio.create_task(self.updater.update("n", "first", confirmed))

    def interrupt(self):
        """Closing the event loop cancels the update, as Ctrl-C, a lost Lease or a deleted ConfigMap does."""

        async def begin():
            await self.start()
            await until(self.output)

        asyncio.run(begin())

    def rerun(self, **options):
        async def run():
            return await (await self.start(**options))

        return asyncio.run(run())

    def finish(self, status=0):
        self.gate.write_text(str(status))
        eventually(lambda: not self.files.is_running())

    def output(self):
        return self.files.log.read_text().split() if self.files.log.exists() else []

    def annotations(self):
        return self.api.objects["nodes", "n"]["metadata"].get("annotations", {})


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    yield (made := Scene(tmp_path))
    made.finish()


def test_it_outlives_berth_and_a_rerun_takes_its_result(scene):
    scene.interrupt()
    assert "goes on running" in scene.said[-1]
    assert "--kill-exec" in scene.updater.timed_out("n")
    scene.finish()
    assert (scene.rerun(), scene.output(), scene.annotations()) == ("n", ["begun", "ended"], {})


@pytest.mark.parametrize(("started_at", "runs"), [(0, 1), (1, 2)])
def test_a_rerun_waits_for_it_and_only_another_upgrade_then_runs_its_own(scene, started_at, runs):
    scene.interrupt()

    async def rerun():
        task = await scene.start(started_at)
        await until(lambda: "an earlier run started" in scene.said[-1])
        scene.finish()
        await task

    asyncio.run(rerun())
    assert scene.output() == ["begun", "ended"] * runs


def test_one_that_failed_unseen_is_run_again_and_its_failure_names_the_log(scene, capfd):
    scene.interrupt()
    scene.finish(7)
    with pytest.raises(UpdateFailedError, match=r"status 7; its output is in .*output\.log"):
        scene.rerun()
    assert (scene.output(), "ended" in capfd.readouterr().err) == (["begun", "ended"] * 2, True)


def test_one_that_never_rebooted_the_node_is_repeated_after_the_timeout(scene):
    scene.finish()

    async def time_out():
        await scene.start(reboots=True)
        await until(lambda: scene.output() and not scene.annotations())

    asyncio.run(time_out())
    assert scene.updater.timed_out("n") == "a new boot ID"
    scene.rerun()
    assert scene.output() == ["begun", "ended"] * 2


@pytest.mark.parametrize(
    ("is_back", "awaited"),
    [(False, "node n, which was deleted during its update, to register again"), (True, "a new boot ID")],
)
def test_a_timeout_says_that_the_node_was_deleted_unless_it_is_back(scene, is_back, awaited):
    scene.finish()

    async def time_out():
        await scene.start(reboots=True)
        await until(lambda: scene.output() and not scene.annotations())
        stored = scene.api.objects.pop(("nodes", "n"))
        await until(lambda: "deleted" in scene.updater.timed_out("n"))
        if is_back:
            scene.api.put("Node", "n", stored)
            await until(lambda: "deleted" not in scene.updater.timed_out("n"))

    asyncio.run(time_out())
    assert scene.updater.timed_out("n") == awaited


def test_a_closed_pipe_loses_no_output(scene, monkeypatch):
    def write(_):
        raise BrokenPipeError

    scene.finish()
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", SimpleNamespace(buffer=SimpleNamespace(write=write)))
        assert (scene.rerun(), scene.output()) == ("n", ["begun", "ended"])


def test_what_it_leaves_in_the_background_is_not_waited_for(scene):
    scene.script = f"({scene.script}) &"
    assert (scene.rerun(), "ended" in scene.output()) == ("n", False)
    scene.finish()
    eventually(lambda: "ended" in scene.output())


def test_one_that_another_machine_started_is_waited_for_until_the_user_says_that_it_has_ended(scene):
    scene.finish()
    scene.api.put("Node", "n", {"metadata": {"annotations": {EXEC_RUNNING: "june@laptop"}}})

    async def rerun():
        task = await scene.start()
        await until(lambda: scene.said)
        assert ("started on laptop" in scene.updater.timed_out("n"), scene.output()) == (True, [])
        scene.api.put("Node", "n", {"metadata": {"annotations": {EXEC_RUNNING: None}}})
        return await task

    assert (asyncio.run(rerun()), scene.output()) == ("n", ["begun", "ended"])


def test_one_that_is_told_to_end_counts_as_running_until_it_has(scene):
    patch = scene.gate.with_name("patch.sh")
    patch.write_text(f"trap 'echo told' TERM; {scene.script}")
    scene.script = f"sh {patch}; echo rebooting"
    scene.interrupt()
    asyncio.run(scene.files.terminate())
    eventually(lambda: "told" in scene.output())
    assert scene.files.is_running()
    scene.finish()
    assert (scene.output()[-1], scene.files.result()[1]) == ("ended", 143)


def test_it_may_delete_the_node_which_then_joins_again(scene):
    async def reinstall():
        task = await scene.start()
        await until(scene.output)
        del scene.api.objects["nodes", "n"]
        scene.finish()
        return await task

    assert asyncio.run(reinstall()) == "n"
