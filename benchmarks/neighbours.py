"""The neighbour search beside faiss, scikit-learn and scipy's tree, all exact and on all cores.

    python benchmarks/neighbours.py

Times are microseconds a query, the best of several runs, with every index built beforehand.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import faiss
import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

import phasewatch
from phasewatch.cli.console import say, say_table
from phasewatch.data.batches import Batch, Batches
from phasewatch.detect.neighbours import Neighbours
from phasewatch.parallel import cores

K = 3
SIZES = [(references, tags) for references in (5_000, 100_000) for tags in (5, 10, 20, 50)] + [(20_000, 14)]
SAMPLES = 500  # in a replayed batch
USUAL_BLAS_FROM = faiss.cvar.distance_compute_blas_threshold
HOPELESS = 3  # times the fastest peer on a short trial; such a peer is not timed in full


def noise(random, count, tags):
    """Independent tags: the hardest case, as little can be ruled out unseen."""
    return random.standard_normal((count, tags))


def process(random, count, tags):
    """Tags driven by three latent variables, with sensor noise."""
    loadings = np.random.default_rng(0).standard_normal((3, tags))
    return random.standard_normal((count, 3)) @ loadings + 0.2 * noise(random, count, tags)


class Contender(NamedTuple):
    search: Callable  # from queries to distances and rows
    kind: type = np.float64  # of number, as it prefers
    prepare: Callable = lambda: None


def peers(references):
    flat, tree = faiss.IndexFlatL2(references.shape[1]), KDTree(references)
    flat.add(references.astype(np.float32))

    def by_faiss(threads, blas_from):
        def prepare():
            faiss.omp_set_num_threads(threads)
            faiss.cvar.distance_compute_blas_threshold = blas_from

        return Contender(partial(flat.search, k=K), np.float32, prepare)

    def by_sklearn(algorithm):
        fitted = NearestNeighbors(n_neighbors=K, algorithm=algorithm, n_jobs=-1).fit(references)
        return Contender(fitted.kneighbors, prepare=partial(faiss.omp_set_num_threads, cores()))

    contenders = {
        "faiss": by_faiss(cores(), USUAL_BLAS_FROM),
        "faiss, 1 thread": by_faiss(1, USUAL_BLAS_FROM),
        "faiss, BLAS": by_faiss(cores(), 1),
        "sklearn, brute": by_sklearn("brute"),
        "scipy": Contender(lambda queries: tree.query(queries, K, workers=-1 if len(queries) > 1 else 1)),
    }
    if references.shape[1] <= 15:  # as scikit-learn itself chooses
        contenders["sklearn, tree"] = by_sklearn("kd_tree")
    return contenders


def seconds(work, budget):
    """The best of two runs, or of as many as the budget allows."""
    best, runs, begun = math.inf, 0, time.perf_counter()
    while runs < 2 or time.perf_counter() - begun < budget:
        start = time.perf_counter()
        work()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best


def search_time(contender, blocks, budget=0.2):
    search, kind, prepare = contender
    blocks = [block.astype(kind) for block in blocks]
    prepare()
    return seconds(lambda: [search(block) for block in blocks], budget) / sum(map(len, blocks)) * 1e6


def fastest(searches, blocks, trial):
    """The name and time of the fastest peer."""
    rough = {name: search_time(peer, trial, 0) for name, peer in searches.items()}
    hopeful = [name for name in searches if rough[name] < HOPELESS * min(rough.values())]
    times = {name: search_time(searches[name], blocks) for name in hopeful}
    time.sleep(0.2)  # their threads spin for a while after the work is done
    return min(times.items(), key=lambda item: item[1])


def compare_searches(data, count, tags):
    random = np.random.default_rng(1)
    references = data(random, count, tags)
    queries = data(random, 4000 if count < 100_000 or tags == 5 else 1000, tags)
    index, searches = Neighbours(references), peers(references)
    if not np.array_equal(index.search(queries[:50], K)[1], searches["scipy"].search(queries[:50])[1]):
        raise SystemExit("the neighbours differ from scipy's")
    row = [data.__name__, count, tags]
    singles = list(queries[:40, None])
    for blocks, trial in (([queries], [queries[: len(queries) // 8]]), (singles, singles[:3])):
        name, theirs = fastest(searches, blocks, trial)
        ours = search_time(Contender(partial(index.search, k=K)), blocks)
        row += [ours, theirs, name, theirs / ours]
    return row


def compare_replay(count, tags):
    """All of `model.monitor`, tables included, against a peer's one bulk search of the same references."""
    random = np.random.default_rng(1)
    names = tuple(f"x{tag:02d}" for tag in range(tags))

    def batches(samples):
        blocks = noise(random, samples, tags).reshape(-1, SAMPLES, tags)
        return Batches(
            names, tuple(Batch(str(n), np.arange(float(SAMPLES)), each) for n, each in enumerate(blocks))
        )

    model = phasewatch.fit(batches(count), detector="subperiod", phases=1, neighbours=K)
    new = batches(20_000 if count * tags <= 500_000 else 4000)
    detector, values = model.detector, np.vstack([batch.values for batch in new])
    queries = (values - detector.centre) / detector.envelope.scale
    name, theirs = fastest(peers(detector.pools[0].references), [queries], [queries[:300]])
    ours = seconds(lambda: model.monitor(new), 0.6) / len(values) * 1e6
    return [len(detector.pools[0].references), tags, ours, theirs, name, theirs / ours]


def main():
    versus = ["ours", "peer", "fastest", "ratio"]
    say("Search: in bulk, then for one query")
    rows = [compare_searches(data, *size) for data in (noise, process) for size in sorted(SIZES)]
    say_table(["data", "references", "tags", *versus, *versus], rows)
    say("\nA whole replay against the fastest peer's search alone")
    say_table(["references", "tags", *versus], [compare_replay(*size) for size in sorted(SIZES)])


if __name__ == "__main__":
    main()
