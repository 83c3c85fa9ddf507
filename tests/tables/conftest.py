import itertools

import pytest


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a new file, and give its path."""
    count = itertools.count()

    def write(content, encoding="utf-8"):
        path = tmp_path / f"table{next(count)}.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
