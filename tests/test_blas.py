"""BLAS's limit is shared by the whole process, in whatever order calls start and finish."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from threading import local

import pytest
from threadpoolctl import ThreadpoolController

from nnmatch.support import blas
from nnmatch.support.blas import blas_threads, serial_blas


@pytest.fixture
def threads():
    found = ThreadpoolController().select(user_api="blas")
    with found.limit(limits=3):
        yield lambda: {library["num_threads"] for library in found.info()}


@pytest.mark.parametrize("leaving", list(permutations(range(3))))
def test_the_lowest_limit_holds_until_its_call_ends(threads, leaving):
    running = {0: 1, 1: 2, 2: 1}
    calls = [(ThreadPoolExecutor(1), blas_threads(count)) for count in running.values()]
    for thread, call in calls:
        thread.submit(call.__enter__).result()
        assert threads() == {1}
    for position in leaving:
        thread, call = calls[position]
        thread.submit(call.__exit__, None, None, None).result()
        thread.shutdown()
        del running[position]
        assert threads() == {min(running.values(), default=3)}


def test_a_call_may_lift_its_own_limit_and_may_fail(threads):
    with pytest.raises(KeyError), serial_blas():
        with blas_threads(2):
            assert threads() == {2}
        assert threads() == {1}
        raise KeyError
    assert threads() == {3}


def test_a_library_with_a_limit_for_each_thread(monkeypatch):
    class Library(local):
        filepath, num_threads = "by thread", 4

        def set_num_threads(self, count):
            self.num_threads = count

    library, call = Library(), serial_blas()
    assert not blas._is_shared(library)
    monkeypatch.setattr(blas, "_libraries", lambda _: ([], [library]))
    with ThreadPoolExecutor(1) as other:
        with serial_blas():
            other.submit(call.__enter__).result()
            assert library.num_threads == 1
        assert (library.num_threads, other.submit(lambda: library.num_threads).result()) == (4, 1)
        other.submit(call.__exit__, None, None, None).result()
