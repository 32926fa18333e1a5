"""A leaf of queries walks the tree together, keeping their distances to the leaves in reach."""

import numpy as np

from nnmatch.neighbors import lanes as v
from nnmatch.neighbors.lanes import WIDTH
from nnmatch.neighbors.levels import enlist, tighten
from nnmatch.neighbors.nodes import CHILD, SIZE, START
from nnmatch.neighbors.tree import Tree
from nnmatch.neighbors.workspace import Workspace
from nnmatch.support.arrays import Floats, Singles
from nnmatch.support.compiler import step

# Nodes of more points than this are walked nearest first: those that hold a query, and the others.
_ORDERED_NEAR, _ORDERED_FAR = 512, 8192


@step
def collect(tree: Tree, root: int, wanted: float, space: Workspace, copies: Floats) -> bool:
    """Keep every leaf with a point inside a query's bound. False if space ran out."""
    d, nodes, depth = tree.points.shape[1], tree.nodes, 1
    space.stack[0] = root
    v.store(space.gaps, 0, v.repeat(np.float32(0)))
    while depth:
        depth -= 1
        node = np.uint64(v.item(space.stack, depth))
        mask = v.at_most(v.load(space.gaps, depth * WIDTH), v.load(space.bound, 0))
        if mask == 0:
            continue
        child = nodes[node, CHILD]
        if child:
            is_home = mask & v.at_most(v.load(space.gaps, depth * WIDTH), v.repeat(np.float32(0)))
            if nodes[node, SIZE] > (_ORDERED_NEAR if is_home else _ORDERED_FAR):
                depth = _push_children(tree.boxes, child, d, mask, depth, space)
            else:
                depth = _push_leaves(tree, child, d, depth, space)
            continue
        start = nodes[node, START]
        found = _measure(tree.lanes, start, nodes[node, SIZE], d, mask, space)
        while found:
            q = v.lowest_bit(found)
            found &= found - 1
            kept = v.item(space.kept, q)
            if kept == space.capacity:
                return False
            v.store(
                space.distances,
                (q * space.capacity + kept) * WIDTH,
                v.load(space.measured, q * WIDTH),
            )
            v.put(space.starts, q * space.capacity + kept, start)
            v.put(space.kept, q, kept + 1)
            if wanted <= WIDTH:
                enlist(space, copies, q, start, int(wanted), d)
            else:
                v.put(space.hits, q, v.item(space.hits, q) + v.count_bits(v.item(space.masks, q)))
                if v.item(space.hits, q) > v.item(space.crowd, q):
                    tighten(space, copies, q, wanted, d)
    return True


@step
def _push_children(
    boxes: Singles, child: int, d: int, mask: int, depth: int, space: Workspace
) -> int:
    """Stack those of two siblings that some query reaches, the nearer on top. Returns the depth."""
    left, right = _gaps(boxes, child, d, space)
    bound = v.load(space.bound, 0)
    reach_left, reach_right = v.at_most(left, bound) != 0, v.at_most(right, bound) != 0
    left_on_top = 2 * v.count_bits(mask & v.at_most(left, right)) >= v.count_bits(mask)
    # A child that is out of reach is written above the new top, where it does no harm.
    at_left = (
        depth
        + (reach_right & (left_on_top | (not reach_left)))
        + ((not reach_left) & (not reach_right))
    )
    at_right = 2 * depth + 1 - at_left
    v.put(space.stack, at_left, child)
    v.put(space.stack, at_right, child + 1)
    v.store(space.gaps, at_left * WIDTH, left)
    v.store(space.gaps, at_right * WIDTH, right)
    return depth + int(reach_left) + int(reach_right)


@step
def _push_leaves(tree: Tree, child: int, d: int, depth: int, space: Workspace) -> int:
    """Stack the leaves in reach below two siblings. Breadth first, no test waits for the last."""
    head, tail = 0, 1
    v.put(space.queue, 0, child)
    while head < tail:
        child = v.item(space.queue, head)
        head += 1
        left, right = _gaps(tree.boxes, child, d, space)
        tail, depth = _sort_out(tree, child, left, tail, depth, space)
        tail, depth = _sort_out(tree, child + 1, right, tail, depth, space)
    return depth


@step
def _sort_out(
    tree: Tree, node: int, gaps: Singles, tail: int, depth: int, space: Workspace
) -> tuple[int, int]:
    in_reach = v.at_most(gaps, v.load(space.bound, 0)) != 0
    below = tree.nodes[np.uint64(node), CHILD]
    v.put(space.queue, tail, below)
    v.put(space.stack, depth, node)
    v.store(space.gaps, depth * WIDTH, gaps)
    return tail + (in_reach & (below != 0)), depth + (in_reach & (below == 0))


@step
def _gaps(boxes: Singles, child: int, d: int, space: Workspace) -> tuple[Singles, Singles]:
    """The levels at which each query reaches the boxes of two siblings."""
    left = right = v.repeat(np.float32(0))
    at, row = 2 * d * child, 0
    while row < d * WIDTH:
        here = v.load(space.asking, row)
        low, high = v.repeat(v.item(boxes, at)), v.repeat(v.item(boxes, at + d))
        left = v.add_square(left, v.subtract(here, v.smaller(v.larger(here, low), high)))
        low, high = v.repeat(v.item(boxes, at + 2 * d)), v.repeat(v.item(boxes, at + 3 * d))
        right = v.add_square(right, v.subtract(here, v.smaller(v.larger(here, low), high)))
        at, row = at + 1, row + WIDTH
    return left, right


@step
def _measure(lanes: Singles, start: int, size: int, d: int, mask: int, space: Workspace) -> int:
    """Measure from these queries to a leaf's points. Returns those that have any in their bound."""
    empty, found = v.load(space.padding, WIDTH - size), 0
    while mask:
        # Two queries share each load of the leaf; an odd one out is paired with itself.
        q = v.lowest_bit(mask)
        mask &= mask - 1
        r = v.lowest_bit(mask) if mask else q
        mask &= mask - 1
        from_q = from_r = empty
        at, row = start * d, 0
        while at < (start + size) * d:  # a plain count would be unrolled, at a loss
            there = v.load(lanes, at)
            from_q = v.add_square(
                from_q, v.subtract(there, v.repeat(v.item(space.asking, row + q)))
            )
            from_r = v.add_square(
                from_r, v.subtract(there, v.repeat(v.item(space.asking, row + r)))
            )
            at, row = at + size, row + WIDTH
        found |= _note(space, q, from_q) | _note(space, r, from_r)
    return found


@step
def _note(space: Workspace, q: int, distances: Singles) -> int:
    near = v.at_most(distances, v.repeat(v.item(space.bound, q)))
    v.store(space.measured, q * WIDTH, distances)
    v.put(space.masks, q, near)
    return np.int64(near != 0) << q  # type: ignore[return-value]
