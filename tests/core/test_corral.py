import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodeo_env import Corral, CorralError

from helpers import corrals

ROWS = ("B...#", ".#X..", "....C")
CLEAN = "\n".join(ROWS) + "\n"


def separated(by):
    return "".join(by.join(row) + "\n" for row in ROWS)


TYPED = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "empty lines": f"\n \n{CLEAN}\n\t\n",
    "indent": "".join(f"    {row}\n" for row in ROWS),
    "tab indent": "".join(f"\t{row}\n" for row in ROWS),
    "lower case": CLEAN.lower(),
    "spaces": separated(" "),
    "commas": separated(","),
    "commas and spaces": separated(", "),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "title": "# Week 3 homework\n" + CLEAN,
    "title as wide as the grid": "Week3\n" + CLEAN,
    "titles and a rule": "Homework, week 3\n================\n\nDue Friday.\n" + CLEAN,
    "spreadsheet": "\ufeffWeek 3;;;;\r\n;;;;\r\n" + separated(";").replace("\n", "\r\n") + ";;;;\r\n",
    "empty columns": "".join(f",,{','.join(row)},,,\n" for row in ROWS),
    "empty columns between tabs": "".join("\t" + "\t".join(row) + "\t\t\n" for row in ROWS),
    "a margin and a note": ";;;;;;\n" + "".join(f";{';'.join(row)};\n" for row in ROWS) + ";;;;;;\n;Due Friday;;;;;\n",
    "an empty line": CLEAN.replace("\n", "\n\n", 1),
    "double spacing": "Week 3\n\n" + separated(",").replace("\n", "\r\r\n"),
    "a note": CLEAN + "the end\n",
    "a legend": CLEAN + "\n-----\nB = bull\nC = robot\n# = wall\n",
    "a fence": f"```\n{CLEAN}```\n",
    "a fence in a page": f"## Week 3\n\nSolve this:\n\n```text\n{CLEAN}```\n\nGood luck.\n",
    "a fence of tildes": f"~~~\n{CLEAN}~~~\n",
    "all at once": "\ufeff# Week 3\r\n\r\n" + "".join(f"  {' '.join(row.lower())} \r\n" for row in ROWS),
}

MISTYPED = {
    "stray in the first row": ("..o..\nB.X.C\n", 1, "'o'"),
    "stray under a title": ("Homework\n.?...\nB.X.C\n", 2, "'?'"),
    "a title that is half symbols": ("# Ex 3b\nB.X.C\n", 1, "title"),
    "a first row of strays": ("oo.oo\nB.X.C\n", 1, "'o'"),
    "an ellipsis for floor": ("……\nB.X.C.\n", 1, "'…'"),
    "stray in the last row": ("B.X.C\n..0..\n", 2, "'0'"),
    "text between rows": ("B.X.C\nthe end\n.....\n", 2, "'t'"),
    "a last row of strays": ("B.X.C\noo.oo\n", 2, "'o'"),
    "a double-spaced first row of strays": ("oo.oo\n\nB.X.C\n\n.....\n", 1, "'o'"),
    "a double-spaced last row of strays": ("B.X.C\n\n.....\n\noo.oo\n", 5, "'o'"),
    "a note that is half symbols": ("B.X.C\n\nEx. 3b\n", 3, "note"),
    "two grids": ("B.X.C\n\nB.X.C\n", 3, "second B"),
    "FrozenLake": ("SFFF\nFHFH\nFFFH\nHFFG\n", 1, "'S'"),
    "Sokoban": ("  #####\n###   #\n#.@$  #\n#######\n", 3, "'@'"),
    "ragged": ("B.X.C\n....\n", 2, "ragged"),
    "spaces as floor": ("#####\n#B X#\n#.C.#\n", 2, "space"),
    "leading spaces as floor": ("B..\n .X\n..C\n", 2, "space"),
    "two spaces between cells": ("B . .\n.   X\n. . C\n", 2, "space"),
    "empty cell": ("B,.,.\n.,,X\n.,.,C\n", 2, "empty"),
    "empty last cell": ("B,.,.\n.,X,\n.,.,C\n", 2, "empty"),
    "empty row as floor": (",,\nB,X,C\n", 1, "empty"),
    "two symbols in a cell": ("B,.,.\n..,X,.\n.,.,C\n", 2, "'..'"),
    "empty column as floor": (",B,X\n,#,C\n", 1, "no floor"),
    "empty last column as floor": ("B,X,\n#,C,\n", 1, "no floor"),
    "a line of spaces as floor": ("B#X\n   \n##C\n", 2, "no floor"),
    "an empty row in a sheet": ("B,.,X\n,,\n.,.,C\n", 2, "empty row"),
    "an empty row between tabs": ("B\t.\tX\n\t\t\n.\t.\tC\n", 2, "empty row"),
    "an empty column in a sheet": (",B,,X\n,.,,C\n", 1, "cell 3 is empty"),
    "ragged after an empty line": ("B.X\n\n..C.\n", 3, "ragged"),
    "two bulls": ("B.X\n.bC\n", 2, "second B"),
    "two robots": ("BCC\n..X\n", 1, "second C"),
    "no bull": ("..X\n..C\n", 1, "no B"),
    "no robot": ("B.X\n", 1, "no C"),
    "no pen": ("B.C\n", 1, "no X"),
    "empty": ("", 1, "empty"),
    "only words": ("hello there\n", 1, "no line is a row"),
    "too wide": ("BXC" + "." * 999, 1, "limit"),
    "too tall": ("BXC\n" + "...\n" * 1001, 1002, "limit"),
}


@pytest.mark.parametrize("name", TYPED)
def test_a_file_is_read_as_people_type_it(name, tmp_path):
    (tmp_path / "mine.txt").write_bytes(TYPED[name].encode())
    assert Corral.load(tmp_path / "mine.txt").rows == Corral.parse(TYPED[name]).rows == ROWS


@pytest.mark.parametrize("name", MISTYPED)
def test_a_mistake_names_the_file_the_line_and_the_cause(name, tmp_path):
    text, line, cause = MISTYPED[name]
    (tmp_path / "mine.txt").write_bytes(text.encode())
    with pytest.raises(CorralError) as error:
        Corral.load(str(tmp_path / "mine.txt"))
    where, why = str(error.value).split(": ", 1)
    assert where.startswith(f"{tmp_path / 'mine.txt'}, line {line}")
    assert cause in why
    assert "\n" not in why


UNREADABLE = {
    "sheet.XLSX": (b"PK\x03\x04\xff", "as CSV"),
    "utf16.txt": (CLEAN.encode("utf-16"), "line 1: .*UTF-8"),
    "latin.txt": (f"\nDevoir n°3\n{CLEAN}".encode("latin-1"), "line 2: .*UTF-8"),
    "huge.txt": (b"." * 5 * 2**20, "limit"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_is_no_short_utf8_text_is_refused(name, tmp_path):
    content, cause = UNREADABLE[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CorralError, match=cause):
        Corral.load(tmp_path / name)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(CorralError, match="No such"):
        Corral.load(tmp_path / "gone")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(CorralError, match="this is a folder"):
        Corral.load(tmp_path)


def test_a_fence_as_wide_as_the_grid_is_no_row():
    assert Corral.parse("```\nB.X\n..C\n```").rows == ("B.X", "..C")


def test_the_classic_comes_in_other_sizes():
    assert Corral.load("classic") == Corral.load("classic-13")
    assert Corral.load("classic-5").rows == ("B....", ".#.#.", ".#X#.", ".###.", "....C")


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(CorralError, match=r"clasic.*classic, decoy.*two-pens"):
        Corral.load("clasic")


@pytest.mark.parametrize("size", [3, 12, 1003, 10**12 + 1])
def test_a_classic_of_an_even_or_extreme_size_is_refused(size):
    with pytest.raises(CorralError, match="odd"):
        Corral.load(f"classic-{size}")


def test_a_list_of_rows_has_no_titles():
    with pytest.raises(CorralError, match="row 0: stray"):
        Corral.load(["hello", "B.X.C"])


@given(corrals, st.sampled_from(["", " ", ",", ";", "\t"]), st.sampled_from(["\n", "\r\n"]))
def test_writing_and_reading_gives_the_same_corral(corral, separator, line_end):
    assert Corral.parse(str(corral)) == corral
    assert Corral.parse(line_end.join(separator.join(row) for row in corral.rows)) == corral


@given(st.text() | st.text('.#XBCxbc ,;\t"\r\n\0o', max_size=40))
def test_any_text_gives_a_corral_or_our_own_error(text):
    try:
        corral = Corral.parse(text)
    except CorralError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert Corral.parse(str(corral)) == corral


@given(corrals, st.integers(0, 100), st.sampled_from("o?0-_ é"))
def test_one_stray_character_is_never_read_as_another_corral(corral, place, stray):
    rows = [list(row) for row in corral.rows]
    row, column = divmod(place % (corral.shape[0] * corral.shape[1]), corral.shape[1])
    rows[row][column] = stray
    if stray == " " and corral.shape[0] == 1:
        return  # at either end of a lone row, a space is only an indent or a trailing one
    with pytest.raises(CorralError):
        Corral.parse("\n".join(map("".join, rows)))
