"""Taught faults in public data: the last verdict on whole held-out batches, beside extra trees.

python benchmarks/diagnosis_real.py DIR [SET...]
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from diagnosis_trials import with_ablations
from public import labelled, meta, row
from sklearn.ensemble import ExtraTreesClassifier

import phasewatch
from phasewatch.data.labelling import assign_labels
from phasewatch.data.labels import NORMAL, UNKNOWN

SETS = ("ballscrew", "screw", "actuator", "hydraulic", "dryer", "dupont", "etch")
METHODS = ("`signature`", "`signature`, frozen", "Extra trees")
SCORED = ("dryer", "dupont")  # their labels are product quality, so any alarm on a poor batch is right
TRAIN = -1  # the fold of batches that are never held out


def folds_of(folder, labels):
    """Batches that belong together, such as those of one recording, are held out together."""
    place = {batch: at for name in set(labels.values()) for at, batch in enumerate(of(labels, name))}
    if folder.name == "ballscrew":
        return {batch: (test - 1) // 2 for batch, test in meta(folder, "test").items()}
    if folder.name == "screw":
        pieces = meta(folder, "workpiece")
        order = {piece: at for at, piece in enumerate(dict.fromkeys(pieces.values()))}
        return {batch: order[piece] % 3 for batch, piece in pieces.items()}
    if folder.name == "actuator":  # a healthy unit, and a quarter of each faulty one's cycles
        units = meta(folder, "actuator")
        healthy = sorted({units[batch] for batch in of(labels, NORMAL)})
        return {
            batch: healthy.index(units[batch])
            if name == NORMAL
            else 4 * place[batch] // len(of(labels, name))
            for batch, name in labels.items()
        }
    if folder.name == "hydraulic":  # a block of each fault, and every fourth of the 21 good cycles
        table = pl.read_csv(folder / "conditions.csv").sort("batch")
        runs = table.select(pl.struct("cooler", "valve", "pump", "accumulator").rle_id()).to_series()
        block = dict(zip(table["batch"].cast(str), runs, strict=True))
        blocks = {name: sorted({block[batch] for batch in of(labels, name)}) for name in set(labels.values())}
        return {
            batch: (place[batch] if name == NORMAL else blocks[name].index(block[batch])) % 4
            for batch, name in labels.items()
        }
    if folder.name == "etch":
        return {batch: TRAIN if name == NORMAL else at for at, (batch, name) in enumerate(labels.items())}
    return {batch: place[batch] % 10 for batch in labels}


def of(labels, name):
    return [batch for batch in labels if labels[batch] == name]


def features(batch):
    """Each tag's mean, spread, least and greatest value, over the whole batch and in each quarter."""
    parts = [batch.values, *np.array_split(batch.values, 4)]
    summaries = (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
    return np.nan_to_num(np.concatenate([summary(part, axis=0) for part in parts for summary in summaries]))


def held_out(batches, labels, folds):
    """By method, each held-out batch's truth, answer and score. A fault that was not taught is `unknown`."""
    answers, table = {method: [] for method in METHODS}, {batch.id: features(batch) for batch in batches}
    for fold in sorted({folds[batch] for batch in labels} - {TRAIN}):
        taught = {batch: name for batch, name in labels.items() if folds[batch] != fold}
        truth = {
            batch: name if name in taught.values() else UNKNOWN
            for batch, name in labels.items()
            if batch not in taught
        }
        model = phasewatch.fit(batches.select(taught), taught)
        for method, frozen in zip(METHODS, (False, True), strict=False):
            summary = model.monitor(batches.select(truth), frozen=frozen).summary
            found = summary.select("batch", "fault", "peak_score").rows()
            answers[method] += [(truth[batch], fault or NORMAL, peak) for batch, fault, peak in found]
        forest = ExtraTreesClassifier(300, class_weight="balanced", random_state=0)
        forest.fit([table[batch] for batch in taught], list(taught.values()))
        votes = forest.predict_proba([table[batch] for batch in truth])
        poor = votes[:, forest.classes_ != NORMAL].sum(axis=1)
        answers[METHODS[2]] += zip(truth.values(), forest.classes_[votes.argmax(axis=1)], poor, strict=True)
    return answers


def figure(name, truth, answer, score):
    good = truth == NORMAL
    if name == "etch":
        return f"{np.sum(truth == answer)} of {len(truth)}"
    flagged = f"{np.sum(answer[good] != NORMAL)} of {good.sum()} good flagged"
    if name in SCORED:
        at_three = np.sum(score[~good] > np.sort(score[good])[-4])
        return f"{np.sum(answer[~good] != NORMAL)} of {np.sum(~good)}, {flagged}; {at_three} at 3"
    return f"{np.mean([np.mean(answer[truth == each] == each) for each in set(truth)]):.3f}, {flagged}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("sets", nargs="*", default=SETS)
    arguments = with_ablations(parser)
    row("Set", METHODS, heading=True)
    for name in arguments.sets:
        batches, labels = labelled(folder := arguments.data / name)
        if name == "etch":  # all 21 faults, by family; the good wafer of three rows stays out
            batches = phasewatch.read(folder / "batches.csv")
            given = assign_labels(batches, folder / "labels.csv").labels
            labels = {
                batch: each.name.split()[0]
                for batch, each in given.items()
                if batch in labels or each.name != NORMAL
            }
            batches = batches.select(labels)
        answers = held_out(batches, labels, folds_of(folder, labels))
        row(name, [figure(name, *map(np.array, zip(*answers[each], strict=True))) for each in METHODS])


if __name__ == "__main__":
    main()
