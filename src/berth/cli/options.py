"""Flags that several commands share. Imports nothing heavy, so that --help stays quick."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class ScoringName(StrEnum):
    SPREAD = "spread"
    PACK = "pack"


def _timestamp(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write it like 2026-01-31T09:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Files = Annotated[
    list[str] | None,
    typer.Option("-f", "--filename", metavar="FILE|DIR|-", help="JSON or YAML to read. Repeatable; later files win."),
]
Output = Annotated[Format, typer.Option("-o", "--output", help="How to print the result.")]
Score = Annotated[ScoringName, typer.Option("--scoring", help="Prefer the emptiest nodes, or the fullest.")]
Now = Annotated[
    datetime | None,
    typer.Option(parser=_timestamp, metavar="TIME", help="The present. Defaults to the input's newest timestamp."),
]
