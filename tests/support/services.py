"""Real Postgres and Redis servers, which a test may stop and start again."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from . import eventually, free_port, program, running

PASSWORD = "s3cret-passw0rd"


class Service:
    stop_signal = signal.SIGTERM

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self._running = ExitStack()
        self.process = None

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
        self._running.close()

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open and get no answer, as when the network is cut."""
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        children = parent.children()
        _signal_all(children, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all([*children, parent], signal.SIGCONT)

    def restart(self):
        self.stop()
        self.start()

    def _run(self, command, **popen):
        self.process = self._running.enter_context(running(command, self.port, **popen))


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Redis(Service):
    """It keeps nothing across a restart."""

    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}"

    def start(self):
        pytest.importorskip("redis")
        settings = ["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        self._run([program("redis-server"), "--port", self.port, *settings], cwd=self.folder)

    def connect(self):
        return pytest.importorskip("redis").Redis.from_url(self.url)


class Postgres(Service):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def __init__(self, folder):
        super().__init__(folder)
        self._psycopg = pytest.importorskip("psycopg")
        self._names = (f"test{number}" for number in itertools.count())
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(debian[-1] if debian else program("initdb")).resolve().parent
        self._popen = {"cwd": folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            shutil.chown(folder, "nobody")
            self._popen["user"] = "nobody"
        Path(folder, "password").write_text(PASSWORD)
        access = ["--username=ontoken", "--pwfile=password", "--auth=md5"]
        initdb = [self._programs / "initdb", "data", "--no-sync", "--encoding=UTF8", "--no-locale"]
        subprocess.run([*initdb, *access], check=True, capture_output=True, **self._popen)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self._run([self._programs / "postgres", "-D", "data", *address], **self._popen)
        eventually(self._is_ready)

    def new_database(self):
        """The URL of an empty database."""
        name = next(self._names)
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def connect(self, url=None):
        return self._psycopg.connect(url or self._url("postgres"), autocommit=True)

    @contextmanager
    def locking(self, url, turn_id):
        """Hold the rows of a turn and of its conversation."""
        tables = "ontoken_turns t JOIN ontoken_conversations c ON c.id = conversation_id"
        with self.connect(url) as connection, connection.transaction():
            connection.execute(f"SELECT FROM {tables} WHERE t.id = %s FOR UPDATE", (turn_id,))
            yield

    def _url(self, database):
        return f"postgresql://ontoken:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _is_ready(self):
        try:
            self.connect().close()
        except self._psycopg.OperationalError:
            return False
        return True


@contextmanager
def started(kind):
    # pytest's own temporary folders are closed to the user that Postgres runs as.
    with tempfile.TemporaryDirectory() as folder:
        service = kind(folder)
        try:
            service.start()
            yield service
        finally:
            service.stop()


def shared_setup(postgres, redis):
    """The arguments that put `ontoken serve` on a new database and this Redis."""
    return ["--store", postgres.new_database(), "--redis", redis.url]


@pytest.fixture(scope="session")
def postgres():
    with started(Postgres) as service:
        yield service


@pytest.fixture(scope="session")
def redis():
    with started(Redis) as service:
        yield service


@pytest.fixture(scope="session", params=["embedded", "postgres+redis"])
def setup(request, tmp_path_factory):
    """Extra arguments for `ontoken serve`. All servers that are given them share one store."""
    if request.param == "embedded":
        yield ["--store", f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"]
    else:
        with started(Postgres) as postgres, started(Redis) as redis:
            yield shared_setup(postgres, redis)
