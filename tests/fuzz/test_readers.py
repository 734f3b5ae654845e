"""A quick, seeded share of what `make fuzz` does at length."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.readers import READERS, read, survive

SPLICES = st.tuples(
    st.floats(0, 1),
    st.integers(0, 3),
    st.binary(max_size=12) | st.sampled_from([b"-1", b"0", b"4000000000", b"nan", b"1e999", b"\n"]),
)


@pytest.mark.parametrize("name", READERS)
def test_sound_files_are_read(name, tmp_path):
    for contents in READERS[name][2]:
        read(name, contents, tmp_path)


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=150)
@given(choices=st.data(), splices=st.lists(SPLICES, min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(name, tmp_path, choices, splices):
    contents = bytearray(choices.draw(st.sampled_from(READERS[name][2])))
    for share, length, new in splices:
        at = round(share * len(contents))
        contents[at : at + length] = new
    survive(name, bytes(contents), tmp_path)
