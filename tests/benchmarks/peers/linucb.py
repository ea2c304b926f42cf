"""LinUCB on a course-layout log, vectorised over the pool, with cached inverses: linucb.py LOG"""

import functools
import json
import sys
from pathlib import Path

import numpy as np

ALPHA, MOST_ARMS = 0.2, 10_000
inverses, moments, weights = (
    np.tile(np.eye(6), (MOST_ARMS, 1, 1)),
    np.zeros((MOST_ARMS, 6)),
    np.zeros((MOST_ARMS, 6)),
)
numbers, matches, clicks = {}, 0, 0


@functools.lru_cache(16)
def pool_of(text):
    return np.array([numbers.setdefault(name, len(numbers)) for name in text.split()])


with open(sys.argv[1]) as log:
    for line in log:
        _, *user, shown, click, rest = line.split(None, 9)
        z, pool = np.array(user, float), pool_of(rest)
        arm = pool[(weights[pool] @ z + ALPHA * np.sqrt(inverses[pool] @ z @ z)).argmax()]
        if arm == numbers[shown]:
            y = inverses[arm] @ z
            inverses[arm] -= np.outer(y, y) / (1 + y @ z)
            moments[arm] += int(click) * z
            weights[arm] = inverses[arm] @ moments[arm]
            matches, clicks = matches + 1, clicks + int(click)
Path("summary.json").write_text(json.dumps({"ctr": clicks / matches}))
