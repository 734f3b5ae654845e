"""What holds for every job, wherever it is called from."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearkin as nk
from benchmarks.jobs import JOBS


@pytest.fixture(scope="module", params=JOBS)
def job(request):
    """A small call, and its result on one thread."""
    call = JOBS[request.param](0.05)
    return call, call(threads=1)


def test_calls_from_many_threads_agree(job):
    call, wanted = job
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda threads: call(threads=threads), [1, 2, 3]):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_call_works_after_fork(job):
    call, wanted = job
    call(threads=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(call(threads=2), wanted), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_cancelled_context_stops_the_call(job):
    context = nk.Context()
    context.cancel()
    with pytest.raises(nk.CancelledError):
        job[0](context=context)
