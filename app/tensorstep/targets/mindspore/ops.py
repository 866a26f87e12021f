"""What MindSpore's op types and scopes mean, whichever file they come from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral

from tensorstep.graph.model import MAX_SCOPE_DEPTH, Node, Phase, Port, TensorSpec
from tensorstep.watch.op_names import ACTIVATIONS, plain_name

_PLUMBING = re.compile(
    "load|(control)?depend|updatestate|(real)?(maketuple|makelist|tuplegetitem|listgetitem)|identity|return|"
    "stopgradient|(tensor|dynamic)?shape|(scalar|tuple)totensor|tensorto(tuple|scalar)|scalar(add|sub|mul|(floor)?div)"
)
_COLLECTIVES = frozenset(("allgather", "allreduce", "alltoall", "broadcast", "receive", "reducescatter"))
_UPDATES = ("apply", "sparseapply", "fusedsparse", "adam", "sgd", "lamb")


def plain_type(op: str) -> str:
    """One spelling for every version's: tuple_getitem and TupleGetItem, Softmax and SoftmaxExt."""
    return plain_name(op.removeprefix("PrimFunc_").removesuffix("Ext"))


def is_update(node: Node) -> bool:
    """Whether it is an optimizer's own op, whose first input is the weight."""
    return plain_type(node.op).startswith(_UPDATES)


def op_node(full_name: str, op: str, graph: int, outputs: tuple[TensorSpec, ...], scope: str = "") -> Node:
    """`scope` is for a name that does not tell it."""
    path, _, label = full_name.rpartition("/")
    kind = plain_type(op)
    node = Node(full_name, op, "op", graph, label=label, outputs=outputs or (TensorSpec(),))
    # Every name has "Default" in it. As a box, that would lie both before and after the gradients.
    node.scope = tuple(
        [part for part in (path or scope).split("/") if part not in ("", "Default")][:MAX_SCOPE_DEPTH]
    )
    node.phase = _phase(node)
    node.plumbing, node.collective = bool(_PLUMBING.fullmatch(kind)), kind in _COLLECTIVES
    if node.phase == "backward":
        node.role = "gradient"
    elif kind in ACTIVATIONS:
        node.role = "activation"
    if kind == "updatestate":
        node.outputs = ()
    elif kind in ("maketuple", "makelist"):
        node.outputs = (TensorSpec(dtype=kind.removeprefix("make")),)
    return node


def _phase(node: Node) -> Phase:
    if node.scope and node.scope[0].lower() == "gradients":
        return "backward"
    if is_update(node) or any(part.startswith("optimizer-") for part in node.scope):
        return "optimizer"
    return "data" if node.op == "GetNext" else "forward"


def connect(node: Node, sources: Sequence[Node | None], element: object = None) -> None:
    """Inputs that only say what runs first become control edges. `element` is the second input's value."""
    kind = plain_type(node.op)
    count = min(
        {"updatestate": 0, "controldepend": 0, "load": 1, "depend": 1}.get(kind, len(sources)), len(sources)
    )
    while count and (last := sources[count - 1]) and not last.outputs:
        count -= 1
    ports = [Port(each.id) if each and each.outputs else None for each in sources[:count]]
    whole = sources[0] if count and kind.endswith("getitem") else None
    if whole and isinstance(element, Integral) and 0 <= int(element) < len(whole.outputs):
        ports[0] = Port(whole.id, int(element))
    node.inputs = tuple(ports)
    earlier = [each.id for port, each in enumerate(sources) if each and (port >= count or not each.outputs)]
    node.control = tuple(dict.fromkeys((*node.control, *earlier)))
