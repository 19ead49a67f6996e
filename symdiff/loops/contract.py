"""Find the temporaries that need memory. The others are read only where their elements are still in registers."""

from __future__ import annotations

from collections.abc import Iterable

from symdiff.loops.nodes import Buffer, Node
from symdiff.loops.statements import Finish, Item, Loop, Update


def stored_buffers(items: Iterable[Item]) -> list[Buffer]:
    written: dict[Buffer, None] = {}
    needed: set[Buffer] = set()

    def visit(body: Iterable[Item], at_hand: set[Node]) -> None:
        for item in body:
            if isinstance(item, Loop):
                visit(item.body, set(at_hand))
            elif isinstance(item, Finish):
                at_hand.add(item.target)
            elif isinstance(item, Update):
                written[item.buffer] = None
                needed.update(read.value for read in item.reads if read not in at_hand)
                if item.rank is None:
                    needed.add(item.buffer)
                elif item.combine is None:
                    at_hand.add(item.target)

    visit(items, set())
    return [buffer for buffer in written if buffer in needed]
