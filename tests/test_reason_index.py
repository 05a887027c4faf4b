"""docs/reasons.md lists every code that the source gives, and no other."""

import re

from tests.release import source
from tests.release.fixture_files import ROOT

LINES = (ROOT / "docs/reasons.md").read_text().splitlines()
ROWS = [[cell.strip() for cell in line.strip("|").split("|")] for line in LINES if line.startswith("| `")]
INDEXED = {code for row in ROWS for code in re.findall(r"`([^`]+)`", row[0])}


def test_every_code_in_the_source_has_a_row():
    found = source.codes()
    missing = {code: place for code, place in found.whole.items() if code not in INDEXED}
    for prefix, place in found.prefixes.items():
        if not any(code.startswith(prefix) for code in INDEXED):
            missing[f"{prefix}ENDING"] = f"{place}; one row for each ending"
    rows = "\n".join(f"| `{code}` | CAUSE | FIX |    (given at {place})" for code, place in sorted(missing.items()))
    assert not missing, f"Add these rows to docs/reasons.md, each in the table for its topic:\n{rows}"


def test_every_row_is_of_a_code_in_the_source():
    stale = sorted(code for code in INDEXED if code not in source.codes())
    assert not stale, (
        f"Remove {', '.join(stale)} from docs/reasons.md, or correct the spelling. "
        "If the source does give the code, tests/release/source.py says which ways of writing one it can see."
    )


def test_every_row_has_a_cause_and_a_fix():
    assert [row[0] for row in ROWS if len(row) != 3 or not all(row)] == []
