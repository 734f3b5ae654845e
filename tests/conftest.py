import os
import signal
from pathlib import Path

import hypothesis
import pytest
import skimage

from nearkin import simd

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=simd.available_levels())
def level(request):
    """Runs the test once at each SIMD level that this machine has."""
    with simd.use_level(request.param):
        yield request.param


@pytest.fixture(scope="session")
def data():
    """The folder of real data that docs/data.md describes."""
    folder = os.environ.get("NEARKIN_DATA")
    if not folder:
        pytest.skip("needs real data: set NEARKIN_DATA (see docs/data.md)")
    assert Path(folder).is_dir(), f"NEARKIN_DATA is {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def photos():
    """The folder of photos that scikit-image ships."""
    return Path(skimage.data_dir)


@pytest.fixture
def cli(capsys):
    """Runs `nearkin ARGUMENTS` in this process, and gives (status, stdout, stderr)."""
    from nearkin.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
