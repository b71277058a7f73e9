import re

import pytest
import typer

from mlcli.cli.app import COMMANDS, build


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_names_every_option(mlcli, name):
    short, full = (mlcli(name, flag).out for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 75
    for option in typer.main.get_command(build([name])).commands[name].params:
        if option.param_type_name == "option":
            assert re.search(rf"{option.opts[-1]}(?![\w-])", short)
            assert "".join(option.help.split()) in "".join(full.split())


def test_options_and_commands_stand_under_their_headings(mlcli):
    sections = mlcli("train", "--help").out.split("\n\n")
    (split,) = (text for text in sections if text.startswith("How the rows are split:"))
    assert all(flag in split for flag in ("--split PARTS", "--group COL", "--seed"))
    assert "--target" not in split
    assert re.search(r"Put to use:\n  predict .*\n  drift ", mlcli("--help").out)
