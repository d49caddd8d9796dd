"""What every command does alike: corrals without their option, and Windows' encodings, quotes and locked files."""

import os
import sys
from pathlib import Path

import pytest

from rodeo_scripts.cli.command import for_shell, run_command
from rodeo_scripts.main import COMMANDS
from rodeo_scripts.solve import Options

from helpers import RISKY, run_python

TAKE_A_CORRAL = [name for name in COMMANDS if name != "generate"]


@pytest.mark.parametrize("command", [*TAKE_A_CORRAL, "train q-learning", "evaluate random", "solve --sight 1"])
@pytest.mark.parametrize("corral", ["week3.txt", "maze"])
def test_a_bare_corral_is_told_its_option(rodeo, command, corral):
    Path("week3.txt").write_text("B.X.C")
    assert rodeo(*command.split(), corral).is_refusal(f"--corral {corral}")


def test_a_bare_file_is_told_its_option_before_it_is_found_missing(rodeo):
    assert rodeo("solve", "week3.txt", "--json").is_refusal("--corral week3.txt")


@pytest.mark.parametrize("line", ["generate maze", "evaluate small", "solve fast", "solve --corral maze --sihgt 1"])
def test_other_words_are_not_taken_for_corrals(rodeo, line):
    Path("small").mkdir()
    done = rodeo(*line.split())
    assert done.is_refusal()
    assert "needs its option" not in done.err


@pytest.mark.slow
def test_output_that_is_redirected_on_windows(tmp_path):
    (tmp_path / "牛.txt").write_text("\n".join(RISKY))
    code = """
import os, sys
from rodeo_scripts.main import COMMANDS, main

os.dup2(1, 2)
work = ["solve --corral 牛.txt", "evaluate random --corral 牛.txt"]
for line in [*(f"{name} --help" for name in COMMANDS), *work, "solve --corral 羊", "solve --sihgt"]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as leaving:
        assert (leaving.code or 0) == (0 if "--help" in line or line in work else 2)
"""
    printed = run_python(code, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, cwd=tmp_path, encoding="cp1252")
    assert printed.count("usage: rodeo") == len(COMMANDS)
    for words in ("\\u725b", "0.666667", "\\u7f8a: no such corral", " inf"):
        assert words in printed
    assert printed.endswith("rodeo solve: Unrecognized options: --sihgt (see rodeo solve --help)")
    # No rule or sign of ours is left as an escape.
    assert "\\u25" not in printed
    assert "\\u221e" not in printed


@pytest.mark.parametrize(("platform", "quoted"), [("linux", "--out 'my runs'"), ("win32", '--out "my runs"')])
def test_words_are_quoted_for_the_platforms_shell(monkeypatch, platform, quoted):
    monkeypatch.setattr(sys, "platform", platform)
    assert for_shell("--out", "my runs") == quoted


def test_a_file_that_cannot_be_replaced_is_named(capsys):
    def run(options):
        raise PermissionError(13, "Access is denied", ".0123.partial", None, "results.csv")

    with pytest.raises(SystemExit):
        run_command("solve", Options, run, [])
    assert capsys.readouterr().err == "rodeo solve: results.csv: Access is denied\n"
