import pytest

from phasewatch.data.reading import read


@pytest.fixture
def read_text(tmp_path):
    """Reads a text as the file `data.csv`."""

    def read_text(content, encoding="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(content.encode(encoding))
        return read(tmp_path / "data.csv", **options)

    return read_text
