"""Versions such as v1.34.3-eks-113cf36."""

import re

Version = tuple[int, ...]
"""A Kubernetes version as (major, minor). An unknown version is empty, and sorts before every other."""


def parse_version(text: str) -> Version:
    found = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})(?![0-9])", text)
    return (int(found[1]), int(found[2])) if found else ()
