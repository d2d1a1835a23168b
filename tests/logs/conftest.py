import pytest

from streamplg.errors import DataError
from streamplg.logs import read_log


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a log, and read it."""

    def read(content, *columns, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, *columns, **options)

    return read


@pytest.fixture
def refusal(read):
    """Return the one line with which a log is refused."""

    def refusal(*arguments, **options):
        with pytest.raises(DataError) as caught:
            read(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
