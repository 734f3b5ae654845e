"""Runs the examples in docstrings, and the code blocks of the manual."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk
import nearkin_plugins
from nearkin import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)( title=[^\n]*)?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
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
    (tmp_path / "photos").mkdir()
    for name, source in names.items():
        shutil.copy(photos / f"{source}.png", tmp_path / f"{name}.png")
        shutil.copy(photos / f"{source}.png", tmp_path / "photos" / f"{name}.png")
    shutil.copytree(ROOT / "examples" / "pipelines", tmp_path / "examples" / "pipelines")
    monkeypatch.chdir(tmp_path)
    with registry.isolated():
        yield tmp_path


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_hold(name, scratch):
    results = doctest.testmod(importlib.import_module(name), extraglobs={"nk": nk, "np": np})
    assert results.attempted
    assert not results.failed


def run_lines(script, cli):
    """Lines that install or build are left to CI, which runs them for real."""
    for line in script.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "nearkin":
            status, text, error = cli(*words)
            assert status == 0, f"{line}\n{text}{error}"
        elif program not in ("", "cd", "make", "pip"):
            subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [p for p in PAGES if "```" in p.read_text()], ids=lambda p: p.name)
def test_code_blocks_run(page, scratch, cli):
    """A titled block needs more than this folder, and is tested where that is at hand."""
    names = {"__name__": "manual"}
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not title:
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh" and not title:
            run_lines(code, cli)
        elif language == "toml" and "[steps." in code:
            (scratch / "pipeline.toml").write_text(code)
            assert nk.Pipeline.read("pipeline.toml").steps


def test_the_tutorial_ends_with_a_plugin_that_passes_and_compares(scratch, cli, monkeypatch):
    blocks = BLOCK.findall((ROOT / "docs" / "plugins.md").read_text(encoding="utf-8"))
    start, *files, finish = [(title, code) for _, title, code in blocks if title]
    create, rest = start[1].split("\n", 1)
    run_lines(create, cli)
    for title, code in files:
        Path("nearkin-nearby", title.split('"')[1]).write_text(code)
    monkeypatch.syspath_prepend(scratch / "nearkin-nearby" / "src")
    nk.register(importlib.import_module("nearkin_nearby"))
    run_lines(rest + finish[1], cli)
    assert len(nk.match_images("left.png", "right.png", matcher="nearby")) > 500
