import json

import pytest

from nearkin import registry
from nearkin.cli import printing


@pytest.mark.parametrize(
    "name", ["run", "plugins", "check", *registry.current().entries("commands")]
)
def test_every_command_has_help(cli, name):
    status, text, _ = cli(*name.split(), "--help")
    assert (status, f"Usage: nearkin {name}" in text, "--json" in text) == (0, True, True)


def test_plugins_lists_options_and_packages(cli):
    assert "ratio=0.8, mutual=True" in cli("plugins")[1]
    assert "each descriptor is the other's nearest" in cli("plugins", "ratio")[1]
    assert "did you mean 'ratio'" in cli("plugins", "ratoi")[2]


def test_every_built_in_entry_and_option_is_described(cli):
    entries = json.loads(cli("plugins", "nearkin", "--json")[1])["entries"]
    assert [e["name"] for e in entries if not e["summary"]] == []
    assert [(e["name"], o["name"]) for e in entries for o in e["options"] if not o["help"]] == []


def test_bad_usage_goes_to_standard_error(cli):
    status, text, error = cli("mtach")
    assert (status, text, "match" in error) == (2, "", True)


def test_file_names_stay_text_and_json_stays_valid(capsys):
    report = {"file": "a\x1b[2J\nb.png", "distance": float("inf")}
    printing.report(report, as_json=False)
    assert capsys.readouterr().out == "file: a\\x1b[2J\\nb.png\ndistance: none\n"
    printing.report(report, as_json=True)
    assert json.loads(capsys.readouterr().out) == {**report, "distance": None}
