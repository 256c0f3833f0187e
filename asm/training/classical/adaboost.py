"""Real AdaBoost over histograms of three quantized values."""

from itertools import combinations
from math import comb

import numpy as np

from asm.appearance.boosted import BIN_COUNT, Quantized
from asm.arrays import Floats, Indices
from asm.jit import kernel, subkernel

_SMOOTHING = 1e-3  # of the total weight; added to each bin to bound the score of a rare one
_KEEP_BEST_INDEX = -1


def train_adaboost(
    positives: Quantized, negatives: Quantized, rounds: int, max_trials: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return (rounds, 3) feature indices and (rounds, 125) bin scores that separate the two classes.

    Each round takes the triple with the least loss: of all triples, if there are at most `max_trials`.
    Otherwise it evaluates random ones, and then changes one index of the best at a time.
    """
    size = positives.shape[1]
    if comb(size, 3) <= max_trials:
        proposals = np.tile(np.array(list(combinations(range(size), 3)), np.int64), (rounds, 1, 1))
    else:
        proposals = rng.integers(size, size=(rounds, max_trials, 3))
        for k in range(max_trials // 4 + 1, max_trials):
            proposals[:, k, (k + 1) % 3] = proposals[:, k, (k + 2) % 3] = _KEEP_BEST_INDEX
    return _run_rounds(
        np.ascontiguousarray(np.concatenate([positives, negatives]).T), len(positives), proposals
    )


@kernel
def _run_rounds(levels: Quantized, positives: int, proposals: Indices) -> tuple[Indices, Floats]:
    count, rounds = levels.shape[1], len(proposals)
    feature_indices, bin_scores = np.zeros((rounds, 3), np.int64), np.empty((rounds, BIN_COUNT), np.float32)
    weights, offsets = np.empty(count, np.float32), np.empty(count, np.uint8)
    for s in range(count):
        weights[s], offsets[s] = (
            (0.5 / positives, 0) if s < positives else (0.5 / (count - positives), BIN_COUNT)
        )
    bins, histogram = np.empty(count, np.uint8), np.empty(2 * BIN_COUNT, np.float32)
    triple = np.empty(3, np.int64)
    for t in range(rounds):
        min_loss = np.inf
        for proposal in proposals[t]:
            for k in range(3):
                triple[k] = feature_indices[t, k] if proposal[k] == _KEEP_BEST_INDEX else proposal[k]
            loss = _compute_histogram_loss(levels, triple, offsets, weights, bins, histogram)
            if loss < min_loss:
                min_loss = loss
                for k in range(3):
                    feature_indices[t, k] = triple[k]
        _compute_histogram_loss(levels, feature_indices[t], offsets, weights, bins, histogram)
        total = 0.0
        for b in range(BIN_COUNT):  # the histogram becomes each bin's exp(-y f), for both classes
            ratio = np.sqrt((histogram[b] + _SMOOTHING) / (histogram[BIN_COUNT + b] + _SMOOTHING))
            bin_scores[t, b] = np.log(ratio)
            total += histogram[b] / ratio + histogram[BIN_COUNT + b] * ratio
            histogram[b], histogram[BIN_COUNT + b] = 1 / ratio, ratio
        for s in range(count):
            weights[s] = max(weights[s] * histogram[bins[s]] / total, 1e-20)  # denormals would be slow
    return feature_indices, bin_scores


@subkernel
def _compute_histogram_loss(
    levels: Quantized,
    triple: Indices,
    offsets: Quantized,
    weights: Floats,
    bins: Quantized,
    histogram: Floats,
) -> float:
    """Fill the positives' histogram and after it the negatives'; return the resulting loss."""
    first, second, third = levels[triple[0]], levels[triple[1]], levels[triple[2]]
    for s in range(len(bins)):
        bins[s] = 25 * first[s] + 5 * second[s] + third[s] + offsets[s]
    for b in range(2 * BIN_COUNT):
        histogram[b] = 0
    for s in range(len(bins)):
        histogram[bins[s]] += weights[s]
    loss = 0.0
    for b in range(BIN_COUNT):
        loss += 2 * np.sqrt(histogram[b] * histogram[BIN_COUNT + b])
    return loss
