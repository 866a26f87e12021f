from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.graph.subgraph import Dependencies, Use, is_valid_plan

TWO = (TensorSpec(), TensorSpec())
FED, LARGE, TINY = Port(0), Port(1), Port(2)


@st.composite
def graphs(draw):
    """A program, and what each node of its main graph reads, by itself or through bodies two deep."""
    program, reads = Program(), {}
    program.add_graph(Graph("main"))
    program.add(Node("x", "Input", "input", outputs=(TensorSpec(),)))
    program.add(Node("large", "Initializer", "weight", outputs=(TensorSpec("", "float32", (2, 3)),)))
    program.add(Node("tiny", "Initializer", "weight", outputs=(TensorSpec("", "float32", (5,)),)))
    ports, hidden = [FED, LARGE, TINY], {}
    for _ in range(draw(st.integers(1, 9))):
        direct = draw(st.lists(st.sampled_from(ports), max_size=3))
        node = program.add(Node("", "Op", inputs=(*direct, None), outputs=TWO))
        hidden[node.id] = draw(st.lists(st.sampled_from(ports), max_size=1))
        reads[node.id] = {*direct, *hidden[node.id]}
        ports += [Port(node.id, 0), Port(node.id, 1)]
    reads[program.add(Node("y", "Output", "output", inputs=(ports[-1],))).id] = {ports[-1]}
    for op, captured in hidden.items():
        if captured:
            outer = program.add_graph(Graph("outer", "body", 0))
            inner = program.add_graph(Graph("inner", "body", outer))
            program.nodes[op].calls = (outer,)
            own = program.add(Node("", "If", graph=outer, outputs=TWO, calls=(inner,)))
            program.add(Node("", "Op", graph=inner, inputs=(Port(own.id), *captured), outputs=TWO))
    return Dependencies(program), reads


def paths(reads, unit=lambda op: op):
    """Every pair that a path joins."""
    joined = {
        (unit(port.node), unit(op)) for op in reads for port in reads[op] if unit(port.node) != unit(op)
    }
    while more := {(a, d) for (a, b), (c, d) in product(joined, joined) if b == c} - joined:
        joined |= more
    return joined


def some_ops(data, within):
    return data.draw(st.sets(st.sampled_from(within.ops)))


@given(graphs(), st.data())
def test_validity_and_completion_agree_with_all_paths(graph, data):
    within, reads = graph
    ops, joined = some_ops(data, within), paths(reads)
    between = {op for op in within.ops for a, b in product(ops, ops) if {(a, op), (op, b)} <= joined} - ops
    group = within.subgraph(ops)
    assert group.is_valid == (not between)
    assert group.completed().ops == tuple(sorted(ops | between))
    assert group.completed().is_valid


@given(graphs(), st.data())
def test_the_boundary_is_what_crosses_it(graph, data):
    within, reads = graph
    ops = some_ops(data, within)
    group = within.subgraph(ops)
    entering = {port for op in ops for port in reads[op] if port.node not in ops}
    assert sorted(group.inputs) == sorted(entering - {LARGE, TINY})
    assert sorted(group.stored) == sorted(entering & {LARGE, TINY})
    assert list(group.constants) == list(entering & {LARGE})
    leaving = [Use(port, op) for op in reads.keys() - ops for port in reads[op] if port.node in ops]
    assert sorted(group.outputs) == sorted(leaving)


@given(graphs(), st.data())
def test_a_subgraph_is_the_same_however_it_was_put_together(graph, data):
    within, _ = graph
    ours, theirs = some_ops(data, within), some_ops(data, within)
    first = within.subgraph(ours)
    shuffled = data.draw(st.permutations([*ours, *theirs]))
    assert len({within.subgraph(shuffled), within.subgraph(ours | theirs)}) == 1
    assert first.ops == tuple(sorted(ours))


@given(graphs(), st.data())
def test_a_plan_is_valid_unless_it_shares_an_op_or_closes_a_cycle(graph, data):
    within, reads = graph
    names = {op: data.draw(st.sampled_from([op, "a", "b", "c"])) for op in within.ops}
    groups = [within.subgraph(op for op in names if names[op] == name) for name in "abc"]
    cyclic = any(a == b for a, b in paths(reads, lambda op: names.get(op, op)))
    assert is_valid_plan(groups) == (not cyclic)
    for op in groups[0].ops:
        assert not is_valid_plan([groups[0], within.subgraph((*groups[1].ops, op))])


def test_two_valid_groups_can_wait_for_each_other():
    program = Program()
    program.add_graph(Graph("main"))
    for inputs in ((), (), (Port(0),), (Port(1),)):
        program.add(Node("", "Op", inputs=inputs, outputs=TWO))
    within = Dependencies(program)
    groups = [within.subgraph([0, 3]), within.subgraph([1, 2])]
    assert all(each.is_valid for each in groups)
    assert not is_valid_plan(groups)
