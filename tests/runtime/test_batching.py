import selectors
import socket
from types import SimpleNamespace

import pytest

from berth.runtime.batching import BatchingSelector


@pytest.mark.parametrize(
    ("is_in_burst", "timeout", "busy_for", "pause"),
    [
        pytest.param(False, None, 0, 0, id="no burst"),
        pytest.param(True, None, 0, 0.02, id="idle"),
        pytest.param(True, None, 0.015, 0.005, id="the time spent working counts"),
        pytest.param(True, None, 1, 0, id="after a quiet spell"),
        pytest.param(True, 0.001, 0, 0.001, id="a timer is due"),
        pytest.param(True, 0, 0, 0, id="work is left"),
    ],
)
def test_input_gathers_only_while_a_loop_in_a_burst_has_nothing_to_do(
    monkeypatch, is_in_burst, timeout, busy_for, pause
):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: 100, sleep=pauses.append)
    monkeypatch.setattr("berth.runtime.batching.time", clock)
    reader, writer = socket.socketpair()
    with BatchingSelector() as selector, reader, writer:
        selector.is_in_burst = lambda: is_in_burst
        key = selector.register(reader, selectors.EVENT_READ)
        writer.send(b"input")
        selector.select()
        clock.monotonic = lambda: 100 + busy_for
        assert selector.select(timeout) == [(key, selectors.EVENT_READ)]
    assert sum(pauses) == pytest.approx(pause)
