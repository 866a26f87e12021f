"""Small programs for the drawing and canvas tests."""

from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.graph.outline import Outline

HOSTILE_NAMES = [
    '"]; a -> b [',
    "<b>&amp;</b>",
    "back\\slash:n",
    "two\nlines\x00\x1b",
    "\ud800\uffff",
    "x" * 5000,
]


class Builder:
    def __init__(self):
        self.program = Program()
        self.program.add_graph(Graph("main"))

    def add(self, path, *sources, op=None, **more):
        *scope, label = path.split("/")
        inputs = tuple(Port(source) if isinstance(source, int) else source for source in sources)
        more.setdefault("outputs", (TensorSpec(path, "float32", (2, 8)),))
        node = Node(path, op or label, scope=tuple(scope), inputs=inputs, **more)
        return self.program.add(node).id

    def outline(self):
        return Outline(self.program, 0)


def blocks(count=2):
    """x, then residual blocks `net/blockN` with a weight and hidden plumbing, then y."""
    build = Builder()
    last = build.add("x", kind="input")
    for index in range(count):
        scope = f"net/block{index}"
        weight = build.add(f"{scope}/dense/w", kind="weight")
        product = build.add(f"{scope}/dense/MatMul", last, weight)
        same = build.add(f"{scope}/Identity", product, plumbing=True)
        last = build.add(f"{scope}/Add", build.add(f"{scope}/Relu", same), last)
    build.add("y", last, kind="output")
    return build.outline()


def tangle():
    """Scopes that feed each other, a control edge, a recursive function and a bundle."""
    build = Builder()
    body = build.program.add_graph(Graph("f", "function", 0))
    first = build.add("a/First", build.add("x", kind="input"))
    middle = build.add("b/Middle", first)
    last = build.add("a/Last", middle, first)
    parts = [build.add(f"part{index}", last, op="Slice") for index in range(5)]
    build.add("Call", *parts, calls=(body,), control=(middle,))
    build.add("Again", build.add("p", kind="input", graph=body), graph=body, calls=(body,))
    return build.outline()


def many_ports():
    """No inputs, no outputs, many of each, an omitted input and a tensor read twice, across scopes."""
    build = Builder()
    seed = build.add("Random")
    split = build.add("a/Split", seed, outputs=(TensorSpec("", "float32", (2,)),) * 3)
    wide = build.add("Wide", Port(split, 1), outputs=(TensorSpec("", "int8", (1,)),) * 12)
    build.add("b/c/Join", Port(split, 2), None, split, split, Port(wide, 11), outputs=())
    build.add("b/Concat", *(Port(wide, slot) for slot in reversed(range(12))))
    return build.outline()


def all_open(outline):
    return frozenset(item.key for item in outline.items if item.children)
