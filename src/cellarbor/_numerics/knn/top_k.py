"""Top k: the best of a stream of candidates, for many queries at once."""

import numpy as np

from cellarbor._numerics.compiling import compiled, for_a_loop


@compiled("f4[:, ::1], i4[:, ::1], i4[::1], f4[:, ::1], f4[::1], i4[::1]")
def _insert(
    best: np.ndarray,
    index: np.ndarray,
    queries: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Few scores pass, at places that a processor cannot predict, so no branch seeks them.

    They are flagged all at once, and the flags are read eight at a time.
    """
    one, eight = np.uint64(1), np.uint64(8)  # unsigned positions need no check for wrapping
    last, width = np.uint64(best.shape[1] - 1), np.uint64(scores.shape[1])
    words = np.zeros(width // eight + one, np.uint64)
    flags, passed = words.view(np.uint8), np.empty(eight * np.uint64(len(words)), np.uint64)
    flagged = np.empty(len(words), np.uint64)
    for row in range(len(queries)):
        query, offset = np.uint64(queries[row]), offsets[row]
        bar, n_flagged, n_passed = best[query, last] - offset, np.uint64(0), np.uint64(0)
        for column in range(scores.shape[1]):
            flags[column] = scores[row, column] < bar
        for word in range(len(words)):
            flagged[n_flagged] = word
            n_flagged += np.uint64(words[word] != 0)
        for at in range(n_flagged):
            for step in range(8):
                passed[n_passed] = eight * flagged[at] + np.uint64(step)
                n_passed += np.uint64(flags[passed[n_passed]])
        for at in range(n_passed):
            score, place = scores[row, passed[at]] + offset, last
            if score < best[query, last]:
                while place > 0 and best[query, place - one] > score:
                    best[query, place] = best[query, place - one]
                    index[query, place] = index[query, place - one]
                    place -= one
                best[query, place], index[query, place] = score, candidates[passed[at]]


class TopK:
    """Queries × k of the least scores so far, rising, and whose they are; else inf and −1."""

    def __init__(self, n_queries: int, k: int) -> None:
        self.scores = np.full((n_queries, k), np.inf, np.float32)
        self.index = np.full((n_queries, k), -1, np.int32)

    def bars(self) -> np.ndarray:
        """What a score must lie below to enter each list."""
        return np.abs(self.scores[:, -1])

    def offer(
        self,
        queries: np.ndarray,
        candidates: np.ndarray,
        scores: np.ndarray,
        offsets: np.ndarray | None = None,
    ) -> None:
        """`scores` are queries × candidates, and lack each query's offset."""
        assert scores.shape == (len(queries), len(candidates))
        offsets = np.zeros(len(queries), np.float32) if offsets is None else offsets
        _insert(
            *(self.scores, self.index, for_a_loop(queries, np.int32)),
            *(for_a_loop(scores, np.float32), offsets, for_a_loop(candidates, np.int32)),
        )
