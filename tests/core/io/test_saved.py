import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin.io import saved

FEATURES = nk.Features(np.ones((3, 2)), np.arange(12, dtype=np.uint8).reshape(3, 4), "l1", (9, 8))


def test_any_layout_of_array_comes_back_equal(tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = {
        "transposed": grid.T,
        "swapped": grid.astype(">i4"),
        "odd": np.arange(3, dtype=np.uint8),
        "empty": np.empty((0, 5), np.float16),
        "single": np.array(True),
        "large": np.arange(1 << 20),
    }
    saved.write(tmp_path / "new/folder/a.nk", "Thing", arrays, {"name": "ü"})
    contents = saved.read(tmp_path / "new/folder/a.nk")
    assert (contents.tag, contents.metadata) == ("Thing", {"name": "ü"})
    for name, array in arrays.items():
        assert contents.arrays[name].shape == array.shape
        np.testing.assert_array_equal(contents.arrays[name], array)
        assert not contents.arrays[name].flags.writeable


def test_features_come_back_through_load(tmp_path):
    FEATURES.save(tmp_path / "f.nk")
    loaded = nk.load(tmp_path / "f.nk")
    assert (loaded.metric, loaded.image_size, loaded.scales) == ("l1", (9, 8), None)
    np.testing.assert_array_equal(loaded.descriptors, FEATURES.descriptors)


@given(st.data())
def test_a_cut_or_changed_file_is_refused_or_reads_the_same(tmp_path, draws):
    FEATURES.save(path := tmp_path / "f.nk")
    whole = bytearray(path.read_bytes())
    at = draws.draw(st.integers(0, len(whole) - 1))
    path.write_bytes(whole[:at])
    with pytest.raises(nk.FormatError):
        nk.load(path)
    whole[at] ^= draws.draw(st.integers(1, 255))
    path.write_bytes(whole)
    try:
        loaded = nk.load(path)
    except nk.FormatError:
        return
    np.testing.assert_array_equal(loaded.points, FEATURES.points)
    np.testing.assert_array_equal(loaded.descriptors, FEATURES.descriptors)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({"nearkin": json.dumps({"format": 99})}, "upgrade nearkin"), (None, "not saved by nearkin")],
)
def test_newer_and_foreign_files_are_named_as_such(tmp_path, metadata, message):
    safetensors.numpy.save_file({"a": np.ones(1)}, tmp_path / "a.nk", metadata)
    with pytest.raises(nk.FormatError, match=message):
        nk.load(tmp_path / "a.nk")


def test_a_tag_is_never_a_module_path(tmp_path):
    saved.write(tmp_path / "a.nk", "os:system", {}, {})
    with pytest.raises(nk.FormatError, match="no working plugin"):
        nk.load(tmp_path / "a.nk")


@pytest.mark.parametrize("on_limit", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "kill"])
def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, on_limit):
    FEATURES.save(path := tmp_path / "f.nk")
    script = (
        "import signal, sys, numpy as np, nearkin as nk\n"
        f"signal.signal(signal.SIGXFSZ, signal.{on_limit})\n"
        "nk.Features(np.ones((99999, 2)), np.ones((99999, 4))).save(sys.argv[1])"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    if on_limit == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "cannot write" in done.stderr
        assert list(tmp_path.iterdir()) == [path]
    assert len(nk.load(path)) == 3


def test_saving_keeps_permissions_and_writes_through_links(tmp_path):
    FEATURES.save(path := tmp_path / "f.nk")
    path.chmod(0o640)
    (link := tmp_path / "link.nk").symlink_to(path)
    FEATURES.take([0]).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(nk.load(path))) == (True, 0o640, 1)
