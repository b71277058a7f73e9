"""Help that is grouped by purpose, and short unless all of it is asked for."""

import textwrap
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from mlcli.workflows.config import get_options

# A command with more options than this only names those that are seldom needed.
_MAX_DESCRIBED = 16
_SHOWS_ALL = "mlcli.shows_all_help"
_FLAG_WIDTH = 24


class GroupedCommand(TyperCommand):
    """A command whose options stand under the headings that they were declared with."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._is_long = len(self.params) > _MAX_DESCRIBED
        self._help_all = TyperOption(
            param_decls=["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            hidden=True,
            callback=_show_all_help,
        )

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), self._help_all]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        is_short = self._is_long and not ctx.meta.get(_SHOWS_ALL)
        sections: dict[str, list[Any]] = {"Arguments": [], "Options": []}
        for parameter in self.params:
            usual = "Options" if isinstance(parameter, TyperOption) else "Arguments"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            sections.setdefault(heading, []).append(parameter)
        for heading, parameters in sections.items():
            if parameters:
                with formatter.section(heading):
                    _write_parameters(parameters, is_short, ctx, formatter)
        if is_short:
            formatter.write_paragraph()
            formatter.write_text(f"`{ctx.command_path} --help-all` describes every option.")


def _show_all_help(ctx: Any, parameter: Any, is_asked: bool) -> None:
    if is_asked and not ctx.resilient_parsing:
        ctx.meta[_SHOWS_ALL] = True
        print(ctx.get_help())
        raise typer.Exit


def _is_common(parameter: Any) -> bool:
    rule = get_options().get(parameter.name)
    return rule is None or rule.setting.is_common or not isinstance(parameter, TyperOption)


def _write_parameters(parameters: list[Any], is_short: bool, ctx: Any, formatter: Any) -> None:
    described = [own for own in parameters if not is_short or _is_common(own)]
    if records := [*filter(None, (own.get_help_record(ctx) for own in described))]:
        rows = [(flags.ljust(_FLAG_WIDTH), text) for flags, text in records]
        formatter.write_dl(rows, col_max=_FLAG_WIDTH)
    if named := [own.opts[-1] for own in parameters if own not in described]:
        indent, line = " " * formatter.current_indent, ", ".join(named)
        lines = textwrap.wrap(
            f"Also {line}" if described else line,
            formatter.width - len(indent),
            break_on_hyphens=False,
        )
        formatter.write("".join(f"{indent}{line}\n" for line in lines))


class GroupedCommands(TyperGroup):
    """The program, whose commands stand under their headings."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            row = name.ljust(width), command.get_short_help_str(2 * formatter.width)
            sections.setdefault(getattr(command, "rich_help_panel", ""), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
