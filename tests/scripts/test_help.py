"""What --help shows, for every command and every agent of `rodeo train`."""

import re
from dataclasses import fields

import pytest

from rodeo_agents.settings import LevelsPPOSettings, PPOSettings
from rodeo_scripts import compare
from rodeo_scripts.main import COMMANDS
from rodeo_scripts.train import LEARNERS, ON_LEVELS

COMMAND_LINES = [
    *(name for name in COMMANDS if name != "train"),
    *(f"train {kind}" for kind in LEARNERS.values()),
    *(f"train {kind} --levels 5" for kind in ON_LEVELS),
    "train mine.py:build",
    "compare --levels 5",
]


def option_texts(help_text):
    """Return each option's entry in a help text, on one line, by the option's name."""
    entries = re.split(r"(?m)^.{0,2}(?=--[a-z])", help_text)[1:]
    words_of_entries = [re.sub("[│|]", " ", entry).split() for entry in entries]
    return {words[0].rstrip(","): " ".join(words) for words in words_of_entries}


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_each_option_gives_its_default_once_as_a_value_or_in_words(rodeo, line):
    help_text = rodeo(*line.split(), "--help").out
    assert not re.search(r"\(default:[\s│|]*(None)?\)", help_text)
    texts = option_texts(help_text)
    assert texts
    for text in texts.values():
        if "(repeatable)" not in text and "(required)" not in text:
            assert text.count("(default:") + text.count("By default") == 1, text


@pytest.mark.parametrize(
    ("line", "own_options"),
    [
        ("--help", compare.OwnOptions),
        ("--ppo.width 8 -h", compare.OwnOptions),
        ("--levels 5 --help", compare.OwnLevelsOptions),
    ],
)
def test_compare_lists_its_own_options_and_says_where_the_settings_are(rodeo, line, own_options):
    help_text = rodeo("compare", *line.split()).out
    listed = set(option_texts(help_text))
    assert listed == {"--" + field.name.replace("_", "-") for field in fields(own_options)}
    assert not any("." in name for name in listed)
    assert "`rodeo train ppo " in help_text
    assert "`--ppo.learning-rate 0.001`" in help_text


@pytest.mark.parametrize(("line", "settings_class"), [("", PPOSettings), ("--levels 5", LevelsPPOSettings)])
def test_compare_takes_the_settings_that_its_help_leaves_out(rodeo, monkeypatch, line, settings_class):
    parsed = []
    monkeypatch.setattr(compare, "run", parsed.append)
    assert rodeo("compare", *line.split(), "--ppo.learning-rate", "0.001").status == 0
    assert parsed[0].ppo == settings_class(learning_rate=0.001)
