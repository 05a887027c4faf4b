"""Prints the flags of a command that has many under headings."""

from typing import Any, ClassVar

from typer.core import TyperCommand


class CommandWithSections(TyperCommand):
    """A command whose help lists its flags under `headings`.

    Typer's own panels need Rich, which the rest of the help does not use and is slow to import.
    """

    headings: ClassVar[dict[str, str]]  # by the parameter that begins each section, in the order of the signature

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = "Options"
        for parameter in self.get_params(ctx):
            heading = self.headings.get(parameter.name or "", heading)
            if row := parameter.get_help_record(ctx):
                is_help_flag = parameter not in self.params  # it comes last, but belongs to no section
                sections.setdefault("Options" if is_help_flag else heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
