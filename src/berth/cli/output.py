"""Prints a result in the format that was asked for."""

import io
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from berth.cli.interrupts import whole_output
from berth.cli.options import Format, PageFormat
from berth.report.data import as_json, as_yaml
from berth.report.input_summary import Result, describe_rules, incomplete_note
from berth.report.markdown import MarkdownPage
from berth.report.progress_line import ProgressLine
from berth.report.text import Page, print_warnings

if TYPE_CHECKING:
    from berth.autoscaler.usage import NodeChange


R = TypeVar("R", bound=Result)


def print_result(
    result: R, output: Format | PageFormat, print_table: Callable[[Page, R], None], nodes: Sequence["NodeChange"] = ()
) -> None:
    """Prints the warnings, and then the result. `nodes` has each node's usage, which only a plan's HTML page shows."""
    print_warnings(result.warnings)
    if PageFormat(output) is not PageFormat.TABLE:
        with ProgressLine() as progress:
            progress("Writing the result")
            data = _encoded(result, PageFormat(output), print_table, nodes)
        write_output(data)
        return
    with whole_output():
        print_table(page := Page(sys.stdout), result)
        if rules := describe_rules(result.input.scheduler):
            page.line("")
            page.paragraph(f"Rules: {rules}", style="dim")
        # Warnings go to stderr, which a pipe or a CI report may not show.
        if note := incomplete_note(result.warnings):
            page.heading(note)


def _encoded(
    result: R, output: PageFormat, print_table: Callable[[Page, R], None], nodes: Sequence["NodeChange"]
) -> bytes:
    if output is PageFormat.MARKDOWN:
        _print_markdown(MarkdownPage(document := io.StringIO()), result, print_table)
        return document.getvalue().encode()
    if output is PageFormat.HTML:
        from berth.report.html.pages import as_html

        return as_html(result, nodes).encode()
    return as_json(result) if output is PageFormat.JSON else as_yaml(result)


def _print_markdown(page: MarkdownPage, result: R, print_table: Callable[[Page, R], None]) -> None:
    if note := incomplete_note(result.warnings):
        page.line(note, style="bold")
    print_table(page, result)
    page.warnings(result.warnings)
    page.input(result.input)


def write_output(data: bytes) -> None:
    with whole_output():
        sys.stdout.buffer.write(data)
