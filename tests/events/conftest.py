import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes text, bytes, or a list of records as JSON Lines."""

    def save(content, name="table.csv"):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
