"""An exponential for compiled loops. Unlike the library's, it lets them vectorise.

In a loop it is 2.7 times as fast as `math.exp` (`benchmarks/grid.py exponential`). Whole solves by
characteristics take 10 to 25% longer without it.
"""

import math
from functools import partial

import numpy as np

from fpgame.compiled import subroutine

LEAST_LOG = -650.0
"""Arguments count as no lower than this, and no higher than its opposite. That leaves a factor of
about 1e25 before a result leaves the normal floats."""

_LN2 = math.log(2)
# Cody and Waite's split: the high part ends in zeros, so that its whole multiples are exact.
_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
# Floats of this size are whole numbers, so adding it rounds, and leaves the result in the low bits.
_ROUNDER = 1.5 * 2.0**52
# 1/k! for k = 1 to 12, in three rows of four with the highest row first.
_TAYLOR = tuple(tuple(1 / math.factorial(k + low) for k in range(4)) for low in (9, 5, 1))


@partial(subroutine, forceinline=True)
def exp(z: float) -> float:
    """e^z to two units in the last place, as 2ⁿ e^r with |r| ≤ ½ log 2."""
    z = min(max(z, LEAST_LOG), -LEAST_LOG)
    rounded = z * (1 / _LN2) + _ROUNDER
    n = rounded - _ROUNDER
    r = z - n * _LN2_HIGH - n * _LN2_LOW
    # Estrin's scheme: short chains of products run side by side, where Horner's would wait.
    square = r * r
    series = 0.0
    for a, b, c, d in _TAYLOR:
        series = series * (square * square) + ((a + b * r) + (c + d * r) * square)
    # 2ⁿ is the float whose exponent field holds n + 1023.
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return float(scale * (1 + r * series))
