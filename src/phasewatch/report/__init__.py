"""Charts, findings in plain words, and the self-contained HTML report."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phasewatch.report.pages import figures, notebook_html, write_report

__all__ = ["figures", "notebook_html", "write_report"]


def __getattr__(name: str) -> Any:
    """The pages are imported on use, so that a command that only prints words does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'phasewatch.report' has no attribute {name!r}")
    from phasewatch.report import pages

    return getattr(pages, name)
