import pytest

from ontoken.agent.documents import Documents


@pytest.fixture
def indexed(tmp_path):
    """Writes files into `tmp_path`, and opens it for keyword search."""

    def make(files, **options):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Documents(tmp_path, **{"embeddings": None} | options)

    return make
