"""The doctor's findings, check by check, worst first."""

from collections import Counter, defaultdict

from berth.doctor.result import Checkup
from berth.report.html.render import render


def doctor_page(checkup: Checkup) -> str:
    checks = defaultdict(list)
    for finding in checkup.findings:
        checks[finding.severity, finding.check].append(finding)
    severities = Counter(finding.severity for finding in checkup.findings)
    return render("doctor.html", checkup.warnings, checkup=checkup, checks=list(checks.values()), severities=severities)
