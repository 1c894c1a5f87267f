"""Charts, findings in plain words, and the self-contained HTML report."""

lazy from phasewatch.report.pages import figures, notebook_html, write_report

__all__ = ["figures", "notebook_html", "write_report"]
