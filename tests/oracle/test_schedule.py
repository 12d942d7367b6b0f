"""The schedule alone, shown calls as a training loop would make them."""

import sys

import pytest

from lazyir.oracle import schedule as module
from lazyir.oracle.schedule import Gaps, Schedule


@pytest.fixture(autouse=True)
def _no_allowance(monkeypatch):
    monkeypatch.setattr(module, "_ALLOWANCE", 0)


def step(schedule, *calls, graph="graph"):
    """Whether each of `calls`, a name or a name with its numbers, is recorded. A sync follows them."""
    recorded = [schedule.admit(*call) if isinstance(call, tuple) else schedule.admit(call) for call in calls]
    synced = schedule.admit("sync")
    schedule.cut()
    if synced:
        schedule.try_numbers(graph)
        schedule.settled(new_graph=False, ends_step=True)
    schedule.advance()
    return recorded


def test_recording_starts_where_the_calls_leave_the_known_path():
    schedule = Schedule()
    assert step(schedule, "mul", "add", "sum") == [True, True, True]
    assert step(schedule, "mul", "add", "sum") == [False, False, False]
    assert step(schedule, "mul", "exp", "sum") == [False, True, True]
    assert step(schedule, "mul", "exp", "sum") == [False, False, False]
    assert str(schedule.gaps) == "steps 1 to 3"


def test_a_number_that_leaves_the_graph_alone_is_soon_ignored():
    schedule = Schedule()
    assert [step(schedule, ("mul", (0.9**n,)))[0] for n in range(6)] == [True] * 3 + [False] * 3


def test_a_number_that_changes_the_graph_is_recorded_once_for_each_value():
    schedule, alphas = Schedule(), [2, 3, 4, 5, 3, 2, 6]
    recorded = [step(schedule, ("celu", (alpha,)), graph=alpha)[0] for alpha in alphas]
    assert recorded == [True, True, True, True, False, False, True]


def test_ignoring_one_number_does_not_hide_another_of_the_same_call():
    schedule = Schedule()
    for n in range(5):
        step(schedule, ("call", (0.9**n, 2)))
    assert step(schedule, ("call", (0.1, 2))) == [False]
    assert step(schedule, ("call", (0.2, 3))) == [True]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0]),
        ({"every": 4}, [0, 4, 8]),
        ({"steps": range(3, 6)}, [3, 4, 5]),
        ({"steps": range(1, 9, 3)}, [1, 4, 7]),
        ({"steps": range(3, 8), "every": 2}, [3, 5, 7]),
    ],
)
def test_chosen_steps(options, expected):
    schedule = Schedule(**options)
    assert [n for n in range(10) if step(schedule, "mul")[0]] == expected
    assert schedule.gaps.count == 10 - len(expected)


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ([3, 3], "step 3"),
        ([2, 3, 4, 1000], "steps 2 to 4, 1,000"),
        (range(1, 20, 2), "steps 1, 3, 5, 7 and 6 more up to 19"),
    ],
)
def test_gaps_in_words(steps, text):
    gaps = Gaps()
    for number in steps:
        gaps.add(number)
    assert str(gaps) == text


@pytest.mark.parametrize("call", [lambda n: f"shape {n}", lambda n: ("slice", (n,))], ids=["calls", "numbers"])
def test_tables_stay_bounded_in_a_program_that_never_repeats_itself(call, monkeypatch):
    monkeypatch.setattr(module, "_MOST_CHAINS", 50)
    monkeypatch.setattr(module, "_MOST_TRIALS", 50)
    schedule = Schedule()
    for n in range(2000):
        schedule.want(n)
        assert step(schedule, call(n), graph=n) == [True]
    assert sum(map(sys.getsizeof, vars(schedule).values())) < 16_000
