import struct

import numpy as np
import pytest

import nearkin as nk
from nearkin.io import mapped
from nearkin.io.vectors import read_vectors, write_vectors


@pytest.mark.parametrize(("name", "code"), [("a.fvecs", "f"), ("a.BVECS", "B"), ("a.ivecs", "i")])
def test_the_texmex_formats_are_read_and_written(tmp_path, name, code):
    path, rows = tmp_path / name, [[1, 2, 3], [4, 5, 250]]
    contents = b"".join(struct.pack(f"<i3{code}", 3, *row) for row in rows)
    write_vectors(path, np.array(rows))
    assert path.read_bytes() == contents
    assert read_vectors(path).tolist() == rows
    assert mapped.is_mapped(read_vectors(path))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "holds no vectors"),
        (struct.pack("<i2f", 2, 0, 0)[:-1], "cut short"),
        (struct.pack("<i2f", 2**31 - 1, 0, 0), "cut short"),
        (struct.pack("<i2f", -1, 0, 0), "cut short"),
        (struct.pack("<i2fi2f", 2, 0, 0, 1, 0, 0), "row 1 does not have 2 values"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, contents, message):
    (tmp_path / "a.fvecs").write_bytes(contents)
    with pytest.raises(nk.FormatError, match=message):
        read_vectors(tmp_path / "a.fvecs")


def test_a_mapped_file_names_its_first_bad_row(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_BATCH_BYTES", 64)
    vectors = np.zeros((50, 3), np.float32)
    vectors[37, 1] = np.inf
    write_vectors(tmp_path / "a.fvecs", vectors)
    with pytest.raises(nk.InputError, match="inf in row 37"):
        nk.build_index(read_vectors(tmp_path / "a.fvecs"))
