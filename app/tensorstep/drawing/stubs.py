"""Choose the links that are drawn as a labelled stub at one end, since as edges they would run past many blocks."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from tensorstep.drawing.visible import Link, Visible
from tensorstep.graph.outline import Item

_FROM = 5


class Stub(NamedTuple):
    member: Item
    """The box that it sits at."""
    leaving: bool


def choose_stubs(visible: Visible) -> dict[Link, Stub]:
    """One box feeds a chain of others, or is fed by one. The nearest of the chain keeps its edge."""
    ways = {link: _ways(visible, link) for link in visible.links if not link.dashed}
    after: dict[Item, set[Item]] = defaultdict(set)
    before: dict[Item, set[Item]] = defaultdict(set)
    for tails, heads in ways.values():
        after[tails[-1]].add(heads[-1])
        before[heads[-1]].add(tails[-1])
    found: dict[Link, Stub] = {}
    for leaving, onward in ((False, after), (True, before)):
        fans: dict[tuple[Item, Item], set[Item]] = defaultdict(set)
        for link, way in ways.items():
            for member in () if link in found else way[not leaving]:
                fans[way[leaving][-1], visible.container[member]].add(member)
        chained = {
            key: members & _reached(members, onward) for key, members in fans.items() if len(members) >= _FROM
        }
        for link, way in ways.items() if chained else ():
            for member in way[not leaving]:
                chain = chained.get((way[leaving][-1], visible.container[member]), ())
                if len(chain) >= _FROM - 1 and member in chain:
                    found.setdefault(link, Stub(member, leaving))
    return found


def _ways(visible: Visible, link: Link) -> tuple[list[Item], list[Item]]:
    """From each end outwards, up to the two that lie in one scope."""
    tails, heads = [link.source], [link.target]
    for way in (tails, heads):
        while way[-1] in visible.container:
            way.append(visible.container[way[-1]])
    while len(tails) > 1 and len(heads) > 1 and tails[-1] is heads[-1]:
        del tails[-1], heads[-1]
    return tails, heads


def _reached(starts: set[Item], onward: dict[Item, set[Item]]) -> set[Item]:
    found: set[Item] = set()
    waiting = list(starts)
    while waiting:
        fresh = onward.get(waiting.pop(), set()) - found
        found |= fresh
        waiting += fresh
    return found
