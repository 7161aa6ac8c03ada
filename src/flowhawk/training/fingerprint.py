"""Telling whether rows were in a model's training set, from a bounded sample of its row hashes."""

import base64
from typing import Any

import numpy as np

MAX_HASHES = 1 << 13


def fingerprint(hashes: np.ndarray) -> dict[str, Any]:
    """The smallest hashes. For any row whose hash is under `limit`, they say exactly whether it was trained on."""
    ordered = np.sort(hashes)
    distinct = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    limit = int(distinct[MAX_HASHES - 1]) if len(distinct) > MAX_HASHES else 2**64 - 1
    packed = base64.b64encode(distinct[:MAX_HASHES].astype("<u8").tobytes()).decode()
    return {"limit": f"{limit:x}", "hashes": packed}


def known_share(stored: dict[str, Any], hashes: np.ndarray) -> float:
    """About what share of these rows the model was trained on."""
    sample = hashes[hashes <= np.uint64(int(stored["limit"], 16))]
    known = np.frombuffer(base64.b64decode(stored["hashes"]), "<u8")
    return float(np.isin(sample, known).mean()) if len(sample) else 0.0
