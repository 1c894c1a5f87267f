"""The three tables of the diagnosis paper (Cho 2016), averaged over many seeds.

    python benchmarks/diagnosis_paper.py

Each seed has 4 faults that begin at 100 h, with 10 batches of each to teach and 2 to test on. The figure is
the share of a test batch's alarmed samples named rightly, averaged over the batches as the paper does.
"""

from collections import defaultdict

import numpy as np
from diagnosis_trials import FOUR_FAULTS, Plant, right

SEEDS = 20
TABLES = {
    "Table 1: no filtering, fault library": (0, "library", {"pca": 0.65, "kpca": 0.69, "fda": 0.76}),
    "Table 2: filtered, fault library": (1, "library", {"kpca": 0.74, "fda": 0.85, "kfda": 0.91}),
    "Table 3: filtered, current deviation": (1, "deviation", {"kpca": 0.72, "fda": 0.84, "kfda": 0.87}),
}


def main():
    plant, shares = Plant.fermenter(seed=1000), defaultdict(list)
    for seed in range(1001, 1001 + SEEDS):
        for small in (False, True):
            batches = plant.simulate(FOUR_FAULTS, 10, 2, seed, small=small, onset=100)
            for title, (corrections, future, schemes) in TABLES.items():
                for scheme in schemes:
                    options = {"scheme": scheme, "future": future, "corrections": corrections}
                    answers = plant.answers(*batches, diagnoser="unfolded", **options)
                    by_batch = [right([each]).mean() for each in answers if len(each.names)]
                    shares[title, scheme, small].append(np.mean(by_batch))
    print(f"Share of alarmed samples named rightly: mean and standard deviation over {SEEDS} seeds")
    for title, (_, _, schemes) in TABLES.items():
        print(f"\n{title:<38}{'paper':>6}{'usual sizes':>16}{'small faults':>16}")
        for scheme, published in schemes.items():
            ours = (shares[title, scheme, small] for small in (False, True))
            cells = "".join(f"{np.mean(each):>9.3f} {np.std(each):>6.3f}" for each in ours)
            print(f"  {scheme.upper():<36}{published:>6.2f}{cells}")


if __name__ == "__main__":
    main()
