"""Plans, and their exact return over a finite horizon."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from crax.envs.pomdp import Floats, Ints
from crax.planning.blocks import Blocks

MAX_ENTRIES = 5_000_000  # in a chain, besides those of blind plans


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """An action, and then a plan for each of that action's edges. None repeats the action for ever."""

    block: int
    action: int
    then: tuple[Plan, ...] | None = None


def plan_chain(blocks: Blocks, first: Plan) -> tuple[csr_array, Floats]:
    """The Markov chain over (plan, state) pairs, and its rewards: [n, n], [n]. `first` comes first.

    Once the chain is full, later plans are replaced by blind ones, which an agent could follow too.
    """
    blind: dict[tuple[int, int], Plan] = {}
    moves: dict[tuple[int, int], tuple[Ints, Ints, Ints, Floats]] = {}
    queue, offset, size, entries = [first], {first: 0}, blocks.width[first.block], 0
    # By block and action, the offsets of each plan and then of its successors.
    alike: dict[tuple[int, int], list[list[int]]] = defaultdict(list)
    for plan in queue:
        kind, here = (plan.block, plan.action), blocks[plan.block]
        if kind not in moves:
            moves[kind] = _moves(blocks, *kind)
        entries += len(moves[kind][0])
        then = plan.then
        if then is None or entries > MAX_ENTRIES:
            targets = here.target[here.edges_of[plan.action]].tolist()
            then = tuple(blind.setdefault((b, plan.action), Plan(b, plan.action)) for b in targets)
        for successor in then:
            if successor not in offset:
                offset[successor], size = size, size + blocks.width[successor.block]
                queue.append(successor)
        alike[kind].append([offset[member] for member in (plan, *then)])

    reward, parts = np.zeros(size), []
    for (block, action), offsets in alike.items():
        source, branch, target, chance = moves[block, action]
        own, later = np.split(np.array(offsets), [1], axis=1)
        reward[own + np.arange(blocks.width[block])] = blocks[block].reward[:, action]
        parts.append((np.tile(chance, len(own)), (own + source).ravel(), (later[:, branch] + target).ravel()))
    chances, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((chances, (rows, columns)), (size, size)), reward


def _moves(blocks: Blocks, block: int, action: int) -> tuple[Ints, Ints, Ints, Floats]:
    """One action's (state, which of its edges, next state, probability), counting states within blocks."""
    here = blocks[block]
    entries = here.forward.tocoo()
    edge = np.searchsorted(here.offsets, entries.row, side="right") - 1
    taken = here.action[edge] == action
    branch = np.searchsorted(here.edges_of[action], edge[taken])
    return entries.col[taken], branch, (entries.row - here.offsets[edge])[taken], entries.data[taken]
