"""Prints a result in the format that was asked for."""

import sys
from collections.abc import Callable
from typing import Protocol, TypeVar

from berth.cli.options import Format
from berth.reason import Reason
from berth.report.data import as_json, as_yaml
from berth.report.text import Page, print_warnings


class Result(Protocol):
    warnings: list[Reason]


R = TypeVar("R", bound=Result)


def print_result(result: R, output: Format, print_table: Callable[[Page, R], None]) -> None:
    print_warnings(result.warnings)
    if output is Format.TABLE:
        print_table(Page(sys.stdout), result)
    else:
        sys.stdout.buffer.write(as_json(result) if output is Format.JSON else as_yaml(result))
        sys.stdout.buffer.flush()
