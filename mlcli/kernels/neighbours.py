"""The smallest entries of each row of a matrix that arrives in blocks."""

from mlcli.core.dataset import Array
from mlcli.kernels.compiler import index, kernel

_STRETCH = 128


@kernel
def keep_smallest(block: Array, first: int, heaps: Array, positions: Array) -> None:
    """Each row of `heaps` is a max-heap, and `positions` says where its entries came from."""
    size = heaps.shape[1]
    for row in range(len(block)):
        values, heap, places = block[row], heaps[row], positions[row]
        for start in range(0, len(values), _STRETCH):
            stretch = values[start : start + _STRETCH]
            # This test runs in SIMD, and few stretches pass it.
            worst, any_smaller = heap[0], False
            for at in range(len(stretch)):
                any_smaller |= stretch[at] < worst
            for at in range(len(stretch) if any_smaller else 0):
                value = stretch[at]
                if value >= heap[0]:
                    continue
                parent, child = 0, 1
                while child < size:
                    child += child + 1 < size and heap[index(child + 1)] > heap[index(child)]
                    if heap[index(child)] <= value:
                        break
                    heap[index(parent)] = heap[index(child)]
                    places[index(parent)] = places[index(child)]
                    parent, child = child, 2 * child + 1
                heap[index(parent)], places[index(parent)] = value, first + start + at
