import heapq

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paceline.scheduling.policy import Processor
from paceline.scheduling.proportional import Proportional

GPU, CPU, OTHER_CPU = Processor("a", "gpu", 0), Processor("a", "cpu", 1), Processor("b", "cpu", 0)


def planned(processors, costs, rates=None):
    policy = Proportional(rates)
    policy.set_processors(processors)
    for task, cost in enumerate(costs):
        policy.add(task, cost)
    return policy


def play(policy, speeds, costs):
    """Run the job on a clock. Returns when it ends, and each processor's tasks in order."""
    ran, idle, end = {processor: [] for processor in speeds}, [(0.0, processor) for processor in speeds], 0.0
    while idle:
        now, processor = heapq.heappop(idle)
        end = max(end, now)
        if ran[processor]:
            policy.observe(
                processor, costs[ran[processor][-1]], costs[ran[processor][-1]] / speeds[processor]
            )
        if (task := policy.take(processor)) is not None:
            ran[processor].append(task)
            heapq.heappush(idle, (now + costs[task] / speeds[processor], processor))
    return end, ran


def test_blocks_are_in_proportion_to_rate_and_run_toward_their_borders():
    # Costs 0 to 20 add up to 210: the GPU's half is 15 to 20, and the CPUs' quarters 11 to 14 and 0 to 10.
    policy = planned([CPU, OTHER_CPU, GPU], range(21), {"gpu": 2, "cpu": 1})
    assert [policy.take(GPU) for _ in range(6)] == [20, 19, 18, 17, 16, 15]
    assert [policy.take(CPU) for _ in range(4)] == [12, 13, 11, 14]
    assert [policy.take(OTHER_CPU) for _ in range(11)] == list(range(11))


def test_a_finished_processor_takes_the_bordering_tasks_of_its_neighbour_but_not_the_last():
    policy = planned([GPU, CPU], range(1, 9), {"gpu": 1, "cpu": 1})
    assert [policy.take(GPU) for _ in range(6)] == [7, 6, 5, 4, 3, 2]
    assert [policy.take(GPU), policy.take(GPU), policy.take(CPU), policy.take(CPU)] == [1, None, 0, None]


def test_a_slow_processor_leaves_a_task_that_its_owner_would_finish_sooner():
    policy = planned([GPU, CPU], [10, 10, 10], {"gpu": 100, "cpu": 1})
    assert policy.take(CPU) is None


@pytest.mark.parametrize("ratio", [1, 5, 50])
def test_with_measured_rates_a_job_ends_near_the_ideal_time(ratio):
    costs = np.random.default_rng(ratio).uniform(1, 100, 1600).tolist()
    speeds = {Processor(f"g{i}", "gpu", 0): ratio * (1 + i) for i in range(2)}
    speeds |= {Processor(f"c{i}", "cpu", 0): 1 + i / 4 for i in range(6)}
    end, ran = play(planned(list(speeds), costs), speeds, costs)
    assert end < 1.05 * sum(costs) / sum(speeds.values())
    medians = [
        np.median(np.take(costs, ran[Processor(name, kind, 0)]))
        for name, kind in [("g1", "gpu"), ("g0", "gpu"), ("c5", "cpu"), ("c0", "cpu")]
    ]
    assert medians == sorted(medians, reverse=True)


@settings(derandomize=True, deadline=None, database=None)
@given(
    costs=st.lists(st.just(0.0) | st.floats(1e-3, 1e6), max_size=60),
    speeds=st.dictionaries(st.sampled_from([GPU, CPU, OTHER_CPU]), st.floats(0.01, 100), min_size=1),
)
def test_every_task_runs_exactly_once(costs, speeds):
    _, ran = play(planned(list(speeds), costs), speeds, costs)
    assert sorted(task for tasks in ran.values() for task in tasks) == list(range(len(costs)))
