"""The same flows as another network would have carried them, so that the rows part learns behaviour, not a testbed."""

import numpy as np

from bundle.rows_data import COUNTS, HEADERS, INPUTS, SIZES, TIMES, WINDOWS

TIME_SPREAD, SHORT_TIME_SPREAD, SIZE_SPREAD, WINDOW_SPREAD = 0.5, 1.2, 0.4, 0.3
"""Standard deviations of the logarithms of the random factors."""
SHORT_TIME = 1e6
"""Gaps shorter than this, in microseconds, are set by the link; longer ones by a program's timers."""
PADDING = 6
"""The payload that the 2017 meter saw in a padded, empty segment."""
TIMESTAMPS = 12
"""The bytes that the timestamp option adds to each TCP header; some systems send it and some do not."""


def vary(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A varied copy of rows of INPUTS."""
    varied = values.astype(np.float32, order="F")
    column = dict(zip(INPUTS, varied.T, strict=True))

    def factor(spread: float) -> np.ndarray:
        return np.exp(spread * random.standard_normal(len(values), np.float32))

    def chance(share: float) -> np.ndarray:
        return random.random(len(values)) < share

    # How long a flow took tells more of the servers and the link than of its purpose, so a copy takes the times of
    # another flow of about as many packets.
    lengths = sum(np.round(2 * np.log2(column[name].clip(0) + 1)) * 100**at for at, name in enumerate(COUNTS[:2]))
    takers, givers = np.argsort(lengths), np.lexsort((random.random(len(values)), lengths))
    for name in TIMES:
        column[name][takers] = column[name][givers]

    timers, link = factor(TIME_SPREAD), factor(SHORT_TIME_SPREAD)
    for name in TIMES:
        long = np.clip(np.log10(np.fmax(column[name], 1) / SHORT_TIME) + 1, 0, 1)
        column[name] *= link * (timers / link) ** long
        np.round(column[name], out=column[name])

    unpadded = chance(0.5)
    for side, names in SIZES.items():
        scale = factor(SIZE_SPREAD)
        padded_only = column[f"{side} Packet Length Max"] <= PADDING
        for name in names:
            is_padding = padded_only | (name.endswith("Min") & (column[name] <= PADDING))
            column[name] *= np.where(is_padding, ~unpadded, scale)
            if side == "Fwd" and name.endswith("Max"):
                column[COUNTS[2]][padded_only & unpadded] = 0

    # Every copy gets windows of no known system. A testbed's own windows then call up what was learnt of it, and
    # any others leave the verdict to behaviour.
    for name in WINDOWS:
        has_one = np.flatnonzero(column[name] > 0)
        swapped = random.permutation(column[name][has_one]) * factor(WINDOW_SPREAD)[has_one]
        column[name][has_one] = np.round(swapped).clip(1, 65535)

    smallest, tcp = column[HEADERS[0]], column[WINDOWS[0]] > 0
    change = TIMESTAMPS * (tcp & chance(0.3)) * np.select([smallest == 20, smallest == 20 + TIMESTAMPS], [1, -1], 0)
    smallest += change
    for header, count in zip(HEADERS[1:], COUNTS, strict=False):
        column[header] += change * column[count]
    return varied
