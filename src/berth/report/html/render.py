"""Fills a template. Every value is escaped, and the Content-Security-Policy allows only the page's own code."""

from base64 import b64encode
from functools import cache
from hashlib import sha256

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from berth.kube.duration import format_duration
from berth.reason import Reason, counted, some_of
from berth.report.text import printable


def render(template: str, warnings: list[Reason], **values: object) -> str:
    return _environment().get_template(template).render(warnings=warnings, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(counted=counted, duration=format_duration, some_of=some_of)
    style, script = (environment.get_template(name).render() for name in ("page.css", "filter.js"))
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    environment.globals.update(
        style=Markup(style), script=Markup(script), policy=Markup(f"{policy}; base-uri 'none'; form-action 'none'")
    )
    return environment


def _shown(value: object) -> object:
    """Formats each `{{ value }}` before it is escaped.

    Integers get thousands separators, so pass coordinates as floats.
    """
    if isinstance(value, Markup):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.10g}"
    return printable(str(value))


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
