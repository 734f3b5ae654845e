import importlib
import os
import subprocess
import sys

import pytest

import nearkin as nk
from nearkin import registry, testing


@pytest.fixture
def started(cli, tmp_path, monkeypatch):
    """Writes a package of a kind, and registers it without installing it."""

    def start(kind):
        assert cli("new-plugin", tmp_path / f"nearkin-my-{kind}", "--kind", kind)[0] == 0
        monkeypatch.syspath_prepend(tmp_path / f"nearkin-my-{kind}" / "src")
        nk.register(importlib.import_module(f"nearkin_my_{kind}"), kind)
        return f"my_{kind}"

    with registry.isolated():
        yield start
    for name in [name for name in sys.modules if name.startswith("nearkin_my_")]:
        del sys.modules[name]


@pytest.mark.parametrize("kind", registry.KINDS)
def test_a_new_plugin_of_any_kind_passes_the_kit(started, kind):
    assert testing.failures(kind, started(kind)) == {}


def test_a_new_step_command_and_type_work(started, cli, photos, tmp_path):
    features = nk.Features([[0, 0], [3, 0], [50, 0]], [[1], [2], [3]], "l2", (60, 10))
    assert getattr(nk, started("steps"))(features).points.tolist() == [[0, 0], [50, 0]]
    assert cli(started("commands"), photos / "coffee.png", "--radius", 0)[1] == "keypoints: 0\n"
    getattr(nk, started("types"))([[0, 0], [9, 9]], ["here", "there"]).save(tmp_path / "map.nk")
    assert nk.load(tmp_path / "map.nk").nearest(8, 7) == "there"


@pytest.mark.parametrize(("flags", "tests"), [((), 1), (("--cython",), 4)], ids=["pure", "cython"])
def test_a_new_plugin_installs_and_passes_its_own_tests(cli, tmp_path, flags, tests):
    folder, site = tmp_path / "greedy", tmp_path / "site"
    assert cli("new-plugin", folder, "--kind", "matchers", *flags)[0] == 0

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("pip", "install", "--no-build-isolation", "--no-deps", "--target", site, ".")
    assert "passed true_pairs" in python("nearkin", "check", "greedy")
    assert python("pytest", "-v").count("PASSED") >= tests


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("ratio", "matchers", "is taken"),
        ("json", "matchers", "nearkin-json"),
        ("2 fast", "matchers", "wanted one such as"),
        ("class", "matchers", "wanted one such as"),
        ("greedy", "graph_matcher", "did you mean 'graph_matchers'"),
        ("mine", "matchers", "exists already"),
    ],
)
def test_a_refusal_writes_nothing(cli, tmp_path, name, kind, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "README.md").write_text("my notes")
    status, _, error = cli("new-plugin", tmp_path / name, "--kind", kind)
    assert (status, message in error) == (1, True)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["my notes"]


def untyped(image):
    """Do nothing."""


class Unrestorable:
    """Saves, but cannot be opened."""

    def save(self, path): ...


@pytest.mark.parametrize(
    ("kind", "entry", "advice"),
    [
        ("steps", nk.Step("faulty", untyped, summary="A step."), "annotate image"),
        ("commands", nk.Command("faulty", "no_such:run", summary="A command."), "cannot import"),
        ("types", nk.Type("faulty", Unrestorable, summary="A type."), "restore(contents)"),
    ],
)
def test_check_says_what_to_mend(cli, kind, entry, advice):
    plugin = type("Plugin", (), {f"nearkin_{kind}": nk.hookimpl(lambda self: [entry])})()
    with registry.isolated(plugin):
        status, text, _ = cli("check", "faulty")
    assert (status, advice in text) == (1, True)
