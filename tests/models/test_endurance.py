"""Small versions of the soak and the kills in benchmarks/."""

from benchmarks.kills import kill_and_rerun
from benchmarks.soak import soak


async def test_faults_change_no_tree_and_leave_nothing_open():
    figures = await soak(searches=6, timeout=0.5)
    assert figures["faults"] > 10
    assert figures["same_trees"] == 6
    assert figures["failed_calls"] == figures["open_tasks"] == figures["open_sockets"] == 0


def test_a_rerun_after_a_kill_pays_only_for_what_was_in_flight():
    figures = kill_and_rerun(kills=2)
    assert figures["same_trees"] == figures["within_bound"] == 2
