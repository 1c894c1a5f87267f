import phasewatch


def test_a_history_without_labels_gives_a_report_and_a_label_for_every_batch(history, tmp_path):
    found = phasewatch.explore(history.batches)
    assert found.labels["batch"].to_list() == history.batches.ids
    assert set(found.labels["label"][:40]) == {"normal"}
    phasewatch.report.write_report(found, tmp_path / "report.html")
    assert found.problems[0].name in (tmp_path / "report.html").read_text(encoding="utf-8")
