from functools import partial

import pytest

from phasewatch import parallel


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 3)


@pytest.mark.parametrize(
    "run", [parallel.run_tasks, parallel.run_brief_tasks, partial(parallel.run_tasks, threads=False)]
)
@pytest.mark.parametrize("count", [0, 1, 2, 3, 7, 40])
def test_answers_come_in_the_order_of_the_tasks(run, count):
    assert run(lambda task: task * task, range(count), "Squaring") == [task * task for task in range(count)]


@pytest.mark.parametrize("run", [parallel.run_tasks, parallel.run_brief_tasks])
def test_a_task_takes_no_further_cores(run):
    def nested(_):
        return parallel.share_out(lambda _: parallel.free_cores(), range(2))

    assert run(nested, range(3), "Nesting") == [[1, 1]] * 3
    assert parallel.free_cores() == 3


def test_a_failure_on_another_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel.share_out(lambda task: 1 / task, [2, 1, 0])
