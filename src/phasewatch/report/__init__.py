"""Charts, findings in plain words, and the self-contained HTML report."""
