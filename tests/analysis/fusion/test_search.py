import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_graphs import best_possible, can_run, graph_of, random_case
from tensorstep.analysis.fusion.search import search


def only(*wanted):
    return lambda groups: [10.0 * (each.ops in wanted) for each in groups]


def groups_of(plan):
    return [group.ops for group, _ in plan.groups]


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 6))
def test_plans_can_run_differ_and_come_best_first(seed, size, width):
    graph, scorer = random_case(seed, size)
    plans = search(graph, graph.ops, scorer, width, 16)
    assert 1 <= len(plans) <= width
    assert len({tuple(groups_of(plan)) for plan in plans}) == len(plans)
    assert [plan.score for plan in plans] == pytest.approx(
        sorted((plan.score for plan in plans), reverse=True)
    )
    for plan in plans:
        assert can_run(graph, groups_of(plan))
        assert plan.score == pytest.approx(sum(scorer([group for group, _ in plan.groups])))


def test_the_beam_is_near_the_best_of_all_plans():
    found = best = 0.0
    for seed in range(25):
        graph, scorer = random_case(seed, 12)
        score, most = (
            search(graph, graph.ops, scorer, 4, 16)[0].score,
            best_possible(graph, graph.ops, scorer),
        )
        assert score <= most + 1e-9
        found, best = found + score, best + most
    assert found >= 0.98 * best


@pytest.mark.parametrize("width", [1, 4])
def test_a_group_that_pays_only_once_complete_is_found_among_small_gains(width):
    norm = [[0], [0, 1], [2], [3], [4], [5], [2, 6], [7], [8]]
    graph = graph_of([[], *norm, [9], [10]])

    def scorer(groups):
        return [10.0 if each.ops == tuple(range(1, 10)) else 0.5 * (len(each) == 2) for each in groups]

    assert groups_of(search(graph, graph.ops, scorer, width, 16)[0]) == [tuple(range(1, 10)), (10, 11)]


def test_an_op_merges_the_groups_of_its_producers():
    graph = graph_of([[], [], [0], [1], [2, 3]])
    assert groups_of(search(graph, graph.ops, only((0, 1, 2, 3, 4)), 4, 16)[0]) == [(0, 1, 2, 3, 4)]


def test_groups_that_would_wait_for_each_other_are_not_both_taken():
    graph = graph_of([[], [], [0, 1], [0, 1]])
    assert len(groups_of(search(graph, graph.ops, only((0, 2), (1, 3)), 4, 16)[0])) == 1


def test_a_group_that_a_path_leaves_and_enters_is_never_formed():
    graph = graph_of([[], [0], [1], [0, 2]])
    assert groups_of(search(graph, graph.ops, only((0, 3)), 4, 16)[0]) == []
