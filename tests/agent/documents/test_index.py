import itertools
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ontoken.agent.documents import Documents, documents, folder
from ontoken.agent.errors import BadInput


def texts(index, query):
    return sorted(passage.text for passage in index.search(query))


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"no folder or file at .*nowhere"):
        Documents(tmp_path / "nowhere")


def test_one_file_is_searched_without_its_neighbours(indexed, tmp_path):
    indexed({"a.md": "red tent", "b.md": "blue tent"})
    one = Documents(tmp_path / "a.md", embeddings=None)
    assert [passage.source for passage in one.search("tent")] == ["a.md"]
    (tmp_path / "a.md").unlink()
    assert one.search("tent") == []
    (tmp_path / "a.md").write_text("new tent")
    assert texts(one, "tent") == ["new tent"]


def test_added_changed_and_deleted_files_are_followed(indexed, tmp_path):
    index = indexed({"a.md": "red tent", "sub/b.md": "blue tent"})
    assert texts(index, "tent") == ["blue tent", "red tent"]
    (tmp_path / "a.md").write_text("tan tent")
    assert texts(index, "tan") == ["tan tent"]
    (tmp_path / "sub/c.md").write_text("new tent")
    assert texts(index, "tent") == ["blue tent", "new tent", "tan tent"]
    shutil.rmtree(tmp_path / "sub")
    assert texts(index, "tent red blue") == ["tan tent"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.md"]


def test_a_big_folder_is_watched_in_slices_and_never_gives_old_text(indexed, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_CHECKS_PER_SEARCH", 2)
    index = indexed({f"{n}.md": f"tent number{n}" for n in range(20)})
    index.refresh()
    (tmp_path / "7.md").write_text("stove number7")
    assert texts(index, "number7") == ["stove number7"]
    (tmp_path / "new.md").write_text("lamp")
    assert texts(index, "lamp") == ["lamp"]
    (tmp_path / "9.md").write_text("kettle")
    assert ["kettle"] in [texts(index, "kettle") for _ in range(11)]


def test_the_index_persists_and_only_changes_are_read(indexed, monkeypatch):
    indexed({"a.md": "red tent", "b.md": "blue tent"}).refresh()
    read, original = [], documents.read
    monkeypatch.setattr(documents, "read", lambda path: read.append(path.name) or original(path))
    assert texts(indexed({"b.md": "green tent"}), "tent") == ["green tent", "red tent"]
    assert read == ["b.md"]


def test_two_folders_never_share_results(indexed, tmp_path):
    indexed({"one/docs/a.md": "red tent", "two/docs/a.md": "blue tent"})
    one, two = (Documents(tmp_path / name / "docs", embeddings=None) for name in ("one", "two"))
    assert [texts(index, "tent") for index in (one, two)] == [["red tent"], ["blue tent"]]


def test_an_index_that_was_deleted_or_damaged_is_built_again(indexed, tmp_path, monkeypatch):
    monkeypatch.setenv("ONTOKEN_HOME", str(tmp_path / "home"))
    index = indexed({"a.md": "red tent"})
    index.refresh()
    shutil.rmtree(tmp_path / "home")
    assert texts(index, "tent") == ["red tent"]
    [file] = tmp_path.glob("home/indexes/*.sqlite")
    file.write_bytes(b"not a database" * 100)
    assert texts(indexed({}), "tent") == ["red tent"]
    assert index.problems == []


def test_long_work_shows_progress_and_resumes_when_interrupted(indexed, monkeypatch):
    monkeypatch.setattr(documents, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    index = indexed({f"{n}.md": "tent" for n in range(10)})

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.refresh(interrupt)
    calls = []
    index.refresh(lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[0][0] < calls[-1][0] == calls[-1][1] < 40
    assert len(index.search("tent", 20)) == 10


WORKER = """
from gevent import monkey; monkey.patch_all()
import sys, gevent.threadpool
from ontoken.agent.documents import Documents
documents = Documents(sys.argv[1], embeddings=None)
pool = gevent.threadpool.ThreadPool(4)
print(set(pool.map(lambda _: len(documents.search("tent", 100)), range(8))))
"""


def test_processes_and_gevents_threads_share_one_index(indexed, tmp_path):
    indexed({f"{n}.md": "tent" for n in range(40)})
    command = [sys.executable, "-c", WORKER, tmp_path]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(subprocess.check_output, [command] * 2)) == [b"{40}\n"] * 2


def test_an_update_waits_out_a_brief_write_lock(indexed):
    # A search takes one for a moment when it finds the log in need of recovery.
    (documents := indexed({"a.md": "tent"})).refresh()
    other = sqlite3.connect(documents._file, check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(0.3, other.close).start()
    documents.refresh()
    assert documents.search("tent")


def test_an_empty_file_is_passed_over_in_silence(indexed, caplog):
    assert indexed({"a.md": "tent", "b.md": ""}).search("tent") and not caplog.text
