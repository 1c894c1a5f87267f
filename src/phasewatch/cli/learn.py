"""`phasewatch learn`."""

from typing import Any

from phasewatch.cli.fit import show_model
from phasewatch.cli.options import AsJson, Data, LabelsFile, ModelFile, ModelOut, check_outputs
from phasewatch.cli.reading import read_data, reads_data


@reads_data
def learn(
    model: ModelFile,
    data: Data,
    out: ModelOut,
    labels: LabelsFile = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Make a new model from an old one and newly labelled batches."""
    import phasewatch

    check_outputs([out], [model, *data, labels])
    learned = phasewatch.learn(phasewatch.load(model), read_data(data, reading), labels)
    learned.save(out)
    show_model(learned, as_json)
