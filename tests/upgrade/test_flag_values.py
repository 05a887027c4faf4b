from datetime import datetime

import pytest

from berth.kube.selector_text import parse_selector
from berth.kube.selectors import matches
from berth.upgrade.settings import Caps
from berth.upgrade.window import parse_window


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2026-01-02T20:59Z", False),
        ("2026-01-02T21:00Z", True),
        ("2026-01-03T04:59Z", True),
        ("2026-01-03T21:00Z", False),
    ],
)
def test_a_window_that_opens_on_friday_night_in_berlin(moment, is_open):
    assert parse_window("Mon-Fri 22:00-06:00 Europe/Berlin").is_open(datetime.fromisoformat(moment)) is is_open


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("zone=a", True),
        ("zone == a, tier", True),
        ("zone in (b, a),!gpu", True),
        ("zone!=a", False),
        ("zone notin (a)", False),
    ],
)
def test_selectors(text, expected):
    assert matches(parse_selector(text), {"zone": "a", "tier": ""}) is expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_window, "25:00-06:00"),
        (parse_window, "01:00-02:00 Mars/Base"),
        (parse_selector, "zone in (a"),
        (parse_selector, ","),
        (parse_selector, "zone=a,"),
        (parse_window, "01:00-02:00 ../UTC"),
        (Caps.parse, ["101%"]),
    ],
)
def test_bad_flag_values_are_refused(parse, text):
    with pytest.raises(ValueError, match=r"no time zone|is not an? "):
        parse(text)


@pytest.mark.parametrize(
    ("window", "moment", "opens"),
    [
        ("Mon-Fri 22:00-06:00 Europe/Berlin", "2026-01-03T12:00Z", "2026-01-05T21:00Z"),
        ("10:00-11:00", "2026-01-03T09:59:59Z", "2026-01-03T10:00Z"),
        pytest.param("Sun 02:30-04:00 Europe/Berlin", "2026-03-28T12:00Z", "2026-03-29T01:00Z", id="02:30 is skipped"),
    ],
)
def test_when_a_window_next_opens(window, moment, opens):
    assert parse_window(window).next_opening(datetime.fromisoformat(moment)) == datetime.fromisoformat(opens)
