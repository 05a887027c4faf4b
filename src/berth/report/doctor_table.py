"""Prints the doctor's findings as text: the most severe first, and only the first few of each check."""

from collections import Counter, defaultdict

from berth.doctor.result import DoctorReport, Severity
from berth.reason import counted
from berth.report.text import Page

_SHOWN = 3
_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "bold"}


def print_doctor_report(page: Page, report: DoctorReport) -> None:
    counts = Counter(each.severity for each in report.findings)
    summary = f"{counted(counts[Severity.ERROR], 'error')}, {counted(counts[Severity.WARNING], 'warning')}"
    notes = f", {counted(counts[Severity.INFO], 'note')}" if counts[Severity.INFO] else ""
    page.line(f"{counted(report.nodes, 'node')}, {counted(report.pods, 'pod')}: {summary}{notes}.", style="bold")
    by_check = defaultdict(list)
    for finding in report.findings:
        by_check[finding.severity, finding.check].append(finding)
    for (severity, check), findings in by_check.items():
        page.line("")
        page.line(f"{severity.upper()} {check}", style=_STYLES[severity])
        shown = findings[:_SHOWN]
        for finding, following in zip(shown, [*shown[1:], None], strict=True):
            is_named = finding.object.rpartition("/")[2] in finding.message
            page.line(finding.message if is_named else f"{finding.object}: {finding.message}", indent=2)
            if following is None or following.fix != finding.fix:
                page.line(f"Fix: {finding.fix}", indent=4)
        if findings[_SHOWN:]:
            page.line(f"... and {len(findings) - _SHOWN:,} more; -o json lists everything.", indent=2, style="dim")
