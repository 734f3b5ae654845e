import concurrent.futures
import os
import signal
import threading
import time

import pytest

import nearkin as nk
from nearkin.batch import attempt_each


@pytest.mark.parametrize("threads", [1, 3])
def test_chunks_come_back_in_order(threads):
    spans = nk.Context(threads=threads).map_chunks(lambda start, stop: (start, stop), 10, 4)
    assert spans == [(0, 4), (4, 8), (8, 10)]
    assert nk.Context(threads=threads).map(abs, []) == []


def test_nested_maps_share_the_threads():
    context, seen = nk.Context(threads=4), set()
    together = threading.Barrier(4, timeout=10)

    def inner(_):
        seen.add(threading.get_ident())
        together.wait()

    context.map(lambda _: context.map(inner, range(2)), range(2))
    assert len(seen) == 4


def test_the_first_error_stops_the_rest_and_leaves_the_context_usable():
    context, done = nk.Context(threads=2), []

    def work(item):
        time.sleep(0.002)
        done.append(1 / (item - 3))

    with pytest.raises(ZeroDivisionError):
        context.map(work, range(2000))
    assert len(done) < 1000
    assert context.map(abs, [-1, -2]) == [1, 2]


def test_ctrl_c_stops_nested_maps_and_their_threads():
    context, done = nk.Context(threads=2), []

    def inner(item):
        if item == 5 and not done:
            done.append(item)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.002)
        done.extend([item] if done else [])

    with pytest.raises(KeyboardInterrupt):
        context.map(lambda _: context.map(inner, range(5000)), range(2))
    assert len(done) < 1000
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("nearkin")]


def test_cancelling_reaches_derived_contexts():
    context = nk.Context()
    derived = nk.Context.of(context, seed=5, time_limit=0)
    assert (derived.seed, derived.expired, context.seed, context.expired) == (5, True, 0, False)
    context.cancel()
    with pytest.raises(nk.CancelledError):
        nk.match_descriptors([[1]], [[1]], context=derived)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    context = nk.Context(threads=2)
    context.map(abs, range(9))
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(sum(context.map(abs, range(9))))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 36


def test_progress_goes_to_a_callback_or_to_standard_error(capsys, monkeypatch):
    calls = []
    nk.Context(threads=2, progress=lambda *call: calls.append(call)).map(abs, range(3), "rows")
    assert calls == [("rows", 1, 3), ("rows", 2, 3), ("rows", 3, 3)]
    monkeypatch.setattr("nearkin.progress._QUIET_SECONDS", 0)
    nk.Context(progress=True).map(abs, range(3), "[rows]")
    out, err = capsys.readouterr()
    assert not out
    assert "[rows]" in err
    assert "100%" in err


@pytest.mark.parametrize("bad", [{"threads": 0}, {"threads": 1.5}, {"seed": -1}, {"progress": "y"}])
def test_bad_settings_are_named(bad):
    with pytest.raises(nk.InputError, match=next(iter(bad))):
        nk.Context(**bad)


def test_the_environment_sets_the_threads_and_blas_obeys(monkeypatch):
    import numpy  # noqa: F401
    import threadpoolctl

    monkeypatch.setenv("NEARKIN_THREADS", "3")
    assert nk.Context().threads == 3
    with threadpoolctl.threadpool_limits(2), nk.Context(threads=1).blas():
        pools = [p for p in threadpoolctl.threadpool_info() if "numpy" in p["filepath"]]
        assert {pool["num_threads"] for pool in pools} <= {1}
    monkeypatch.setenv("NEARKIN_THREADS", "many")
    with pytest.raises(nk.InputError, match="NEARKIN_THREADS"):
        nk.Context().map(abs, [1, 2])


def inverse(item, context):
    return context.seed / item


@pytest.mark.parametrize("apart", [False, True])
def test_a_bad_item_costs_only_itself(apart):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        found = list(attempt_each(inverse, [1, 0, 4], nk.Context(8), pool if apart else None))
    assert found[::2] == [8, 2]
    assert isinstance(found[1], ZeroDivisionError)


def test_cancelling_leaves_a_long_library_call_behind():
    context, release = nk.Context(), threading.Event()
    with pytest.raises(nk.CancelledError):
        context.wait_for(lambda: (context.cancel(), release.wait()))
    release.set()
    assert nk.Context().wait_for(lambda: 7) == 7
    with pytest.raises(ZeroDivisionError):
        nk.Context().wait_for(lambda: 1 / 0)
