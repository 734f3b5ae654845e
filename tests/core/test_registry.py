import json
import re
import site
import subprocess
import sys
import types
import venv
import zipfile
from pathlib import Path

import attrs
import numpy as np
import pytest

import nearkin as nk
from nearkin import dispatch, registry

HOOK = "import nearkin as nk\n@nk.hookimpl\ndef {hook}():\n    {body}\n"
OFFER = "return [nk.Method({!r}, 'sound:match', suits=99)]"
MATCH = "def match(problem, options, context):\n    return nk.Matches([[0, 0]])\n"
# Each faulty package's module, and what the reason must say.
FAULTY = {
    "unimportable": ("import no_such_library", "no_such_library"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "misspelt": (HOOK.format(hook="nearkin_matcher", body="return []"), "'nearkin_matchers'?"),
    "raises": (HOOK.format(hook="nearkin_matchers", body="1 / 0"), "ZeroDivisionError"),
    "wrongtype": (HOOK.format(hook="nearkin_matchers", body="return ['x']"), "list of nearkin"),
    "unmarked": ("def nearkin_matchers(): return []", "lacks @nearkin.hookimpl"),
    "usurper": (HOOK.format(hook="nearkin_matchers", body=OFFER.format("ratio")), "is taken by"),
    "future": (
        "NEARKIN_API_VERSION = 99\n" + HOOK.format(hook="nearkin_matchers", body="return []"),
        "needs plugin API 99",
    ),
}


def wheel(folder, name, module):
    path, info = folder / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": module,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[nearkin]\n{name} = {name}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return path


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Runs Python in a scratch environment with one sound plugin and many faulty ones."""
    folder = tmp_path_factory.mktemp("crowded")
    venv.create(folder / "env")
    python = folder / "env/bin/python"
    modules = {name: module for name, (module, _) in FAULTY.items()}
    modules["sound"] = HOOK.format(hook="nearkin_matchers", body=OFFER.format("first")) + MATCH
    modules["garbled"] = ""
    wheels = [wheel(folder, name, module) for name, module in modules.items()]
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-index"]
    subprocess.run([*pip, *wheels], check=True)
    packages = next((folder / "env/lib").glob("*/site-packages"))
    (packages / "outer.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    (packages / "garbled-1.0.dist-info/entry_points.txt").write_text("[nearkin]\nno equals sign\n")

    def run(*arguments):
        done = subprocess.run([python, *arguments], capture_output=True, text=True, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_plugins_gives_the_reason_for_each_faulty_package(crowded):
    listing = json.loads(crowded("-m", "nearkin", "plugins", "--json"))
    reasons = {failure["package"]: failure["reason"] for failure in listing["failures"]}
    assert "garbled-1.0.dist-info/entry_points.txt" in reasons.pop("garbled-1.0.dist-info")
    assert reasons.keys() == FAULTY.keys()
    for name, (_, wanted) in FAULTY.items():
        assert wanted in reasons[name]
    assert {"first", "ratio"} <= {entry["name"] for entry in listing["entries"]}


def test_faulty_packages_harm_nothing_else(crowded):
    script = """
import nearkin as nk
a = [[0, 0], [9, 9]]
print(nk.match_descriptors(a, a).method, len(nk.match_descriptors(a, a, method="first")))
for name in ("future", "other"):
    try:
        nk.match_descriptors(a, a, method=name)
    except nk.Error as error:
        print(type(error).__name__, "needs plugin API 99" in str(error))
"""
    assert crowded("-c", script) == "ratio 1\nPluginError True\nInputError True\n"


def test_the_environment_opts_in_and_disables(crowded, monkeypatch):
    script = "import nearkin as nk; print(nk.match_descriptors([[1]], [[1]]).method)"
    monkeypatch.setenv("NEARKIN_AUTO", "sound")
    assert crowded("-c", script) == "first\n"
    monkeypatch.setenv("NEARKIN_DISABLE", "exits, sound")
    assert crowded("-c", script) == "ratio\n"


def test_a_first_look_up_imports_nothing_heavy():
    script = (
        "import sys, nearkin.registry as r; r.current().find('extractors', 'sift')\n"
        "print([n for n, m in sys.modules.items() if n in ('numpy', 'scipy', 'PIL', 'cattrs')"
        " or n.startswith('nearkin') and m.__file__.endswith(('.so', '.pyd'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_every_public_name_resolves_and_is_in_the_stub():
    stub = Path(nk.__file__).with_suffix(".pyi").read_text()
    for name in nk.__all__:
        assert getattr(nk, name) is not None
        assert re.search(rf"\b{name}\b", stub), f"add {name} to __init__.pyi"


@attrs.frozen
class Greedy:
    rounds: int = attrs.field(default=3, validator=attrs.validators.gt(0))
    eager: bool = False
    share: float | None = None
    size: tuple[int, int] = (1, 1)


def plugin(run, **declared):
    method = nk.Method("greedy", run, Greedy, **declared)
    return types.SimpleNamespace(nearkin_matchers=nk.hookimpl(lambda: [method]))


def rounds(problem, options, context):
    return nk.Matches(np.zeros((options.rounds, 2), int))


@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "greedy", "rounds": 5},
        {"method": "greedy", "rounds": np.int32(5), "share": 1, "size": [2, 3]},
        {"method": Greedy(rounds=5)},
        {"method": {"method": "greedy", "rounds": 5}},
    ],
)
def test_each_way_of_giving_a_method_means_the_same(keywords):
    with registry.isolated(plugin(rounds)):
        assert len(nk.match_descriptors([[1]], [[1]], **keywords)) == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rounds": 2.7}, "'rounds' of 'greedy' is 2.7; wanted int"),
        ({"rounds": True}, "wanted int"),
        ({"eager": "false"}, "wanted bool"),
        ({"share": float("nan")}, "wanted float or None"),
        ({"size": [1.5, 2]}, "a list of int"),
        ({"rounds": 0}, "must be > 0"),
        ({"round": 2}, "did you mean 'rounds'"),
        ({"method": "gredy"}, "did you mean 'greedy'"),
        ({"method": Greedy(rounds=2.5)}, "wanted int"),
        ({"method": 7}, "wanted a name"),
    ],
)
def test_bad_options_are_refused_with_the_reason(keywords, message):
    with registry.isolated(plugin(rounds)), pytest.raises(nk.InputError, match=message):
        nk.match_descriptors([[1]], [[1]], **{"method": "greedy", **keywords})


def test_registering_again_replaces_and_isolation_leaves_no_trace():
    with registry.isolated(installed=False) as fresh:
        nk.register(plugin(rounds))
        nk.register(plugin(lambda *_: nk.Matches([])))
        assert list(fresh.entries("matchers")) == ["greedy"]
        assert len(nk.match_descriptors([[1]], [[1]], method="greedy")) == 0
    assert "greedy" not in registry.current().entries("matchers")


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda *_: [[0, 0]], "returned list; it must give Matches"),
        (lambda *_: nk.Matches([[0, 5]]), "pairs outside 1 x 1"),
        ("no_such_module:run", "cannot import no_such_module:run"),
    ],
)
def test_a_broken_contract_names_the_method(run, message):
    with registry.isolated(plugin(run)), pytest.raises(nk.PluginError, match=message):
        nk.match_descriptors([[1]], [[1]], method="greedy")


def test_a_method_that_declines_says_why():
    fussy = plugin(rounds, accepts=lambda problem: "it wants bits")
    with registry.isolated(fussy), pytest.raises(nk.InputError, match="declines: it wants bits"):
        nk.match_descriptors([[1]], [[1]], method="greedy")


def test_setup_runs_once_and_unsafe_methods_take_turns():
    import time

    events = []

    def run(problem, options, context):
        events.append("in")
        time.sleep(0.01)
        events.append("out")
        return 0

    with registry.isolated(plugin(run, setup=lambda: events.append("setup"), thread_safe=False)):
        selection, context = dispatch.select("matchers", "greedy", None), nk.Context(threads=4)
        context.map(lambda _: selection.run(None, context, int), range(4))
    assert events == ["setup"] + ["in", "out"] * 4
