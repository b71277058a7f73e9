"""One iteration of k-means, on tiles of rows."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import kernel
from mlcli.kernels.intrinsics import index, prefetch
from mlcli.kernels.simd_matmul import GROUP, LANES, keep_least, multiply


@kernel
def reassign(
    tiles: Array, weights: Array, probes: Array, clusters: Array, changes: Array, work: Array
) -> float:
    """Move each row to the centre with its least score, and return the weighted sum of those.

    `changes` gains and loses the rows that move. `probes` is padded to whole groups, and `work`
    has two more rows than a group.
    """
    k, width, total = len(changes), tiles.shape[1], 0.0
    least, nearest = work[GROUP], work[GROUP + 1]
    for number in range(len(tiles)):
        tile = tiles[number]
        for i in range(0, width * LANES, 16):
            prefetch(tiles, (number + 2) * width * LANES + i)
        for lane in range(LANES):
            least[lane], nearest[lane] = np.inf, 0
        for first in range(0, k, GROUP):
            multiply(probes, first, tile, work)
            for center in range(first, min(first + GROUP, k)):
                keep_least(work, center - first, least, nearest, center)
        for lane in range(min(LANES, len(weights) - number * LANES)):
            row = index(number * LANES + lane)
            old, new, weight = clusters[row], np.int32(nearest[index(lane)]), weights[row]
            total += weight * least[index(lane)]
            if old == new:
                continue
            clusters[row] = new
            for cluster, sign in ((new, 1.0), (old, -1.0)):
                if cluster >= 0:
                    for i in range(width):
                        changes[index(cluster), i] += sign * weight * tile[i, index(lane)]
                    changes[index(cluster), width] += sign
    return total
