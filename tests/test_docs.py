"""Runs the examples in docstrings, and the code blocks of the manual."""

import doctest
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk
import nearkin_plugins
from nearkin import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)( title=.*)?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = [
    module.name
    for package in (nk, nearkin_plugins)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if (origin := module.module_finder.find_spec(module.name).origin).endswith(".py")
    and ">>>" in Path(origin).read_text(encoding="utf-8")
]


@pytest.fixture
def scratch(tmp_path, photos, monkeypatch):
    """The working folder that the manual assumes."""
    names = {"left": "motorcycle_left", "right": "motorcycle_right", "photo": "coffee"}
    for name, source in names.items():
        shutil.copy(photos / f"{source}.png", tmp_path / f"{name}.png")
    monkeypatch.chdir(tmp_path)
    with registry.isolated():
        yield tmp_path


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_hold(name, scratch):
    results = doctest.testmod(importlib.import_module(name), extraglobs={"nk": nk, "np": np})
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", [p for p in PAGES if "```" in p.read_text()], ids=lambda p: p.name)
def test_code_blocks_run(page, scratch):
    """A titled block shows part of a file, and is tested where that file is."""
    names = {"__name__": "manual"}
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not title:
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml" and "[steps." in code:
            (scratch / "pipeline.toml").write_text(code)
            assert nk.Pipeline.read("pipeline.toml").steps
