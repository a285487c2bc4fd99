"""How often an experiment's 95% interval for a lift leaves out zero when the arms are the same. It should be 5%."""

from collections import Counter

import numpy as np

from sidecart.streams.merchandising.intervals import lift
from tests.support.traffic import simulated_arm

EXPERIMENTS = 4000
SIZES = ((200, 200), (2000, 2000), (2700, 300), (18_000, 2000))


def main() -> None:
    rng = np.random.default_rng(0)
    for sizes in SIZES:
        alarms: Counter[str] = Counter()
        given: Counter[str] = Counter()
        for _ in range(EXPERIMENTS):
            treated, control = (simulated_arm(rng, size) for size in sizes)
            for name in treated:
                if found := lift(treated[name], control[name]):
                    given[name] += 1
                    alarms[name] += not found.low <= 0 <= found.high
        print(sizes, ", ".join(f"{name} {alarms[name] / count:.1%}" for name, count in given.items()))


if __name__ == "__main__":
    main()
