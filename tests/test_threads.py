"""Threads that must not wait for each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

from polars_id3.threads import unlocked_property


def test_two_objects_work_out_a_property_at_the_same_time_and_once():
    both_inside, calls = threading.Barrier(2, timeout=30), []

    class Owner:
        @unlocked_property
        def place(self):
            calls.append(self)
            return both_inside.wait()

    owners = [Owner(), Owner()]
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda owner: owner.place, owners))
    assert sorted(places) == [0, 1]
    assert [owner.place for owner in owners] == places and len(calls) == 2
