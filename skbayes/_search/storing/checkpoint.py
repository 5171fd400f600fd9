"""A search's ledger in an SQLite file.

The file is one table, ``entries``, of JSON texts with a CRC-32 each, in the order written:

- ``search``, once: the digests, the seed, and the folds if the splitter is unseeded;
- ``step``: the jobs whose results were seen since the last step, and the candidates, jobs and stops that were
  decided on them;
- ``result``: one fold of one candidate;
- ``amendment``: new values for fields of ``search``.

A candidate is its branch and a code for each parameter. An array in a result is ``{"npy": ...}``, with the
content of NumPy's file in Base64. The header's ``user_version`` is the format, which decides how the digests
are taken. A reader passes over kinds and fields that it does not know.
"""

from __future__ import annotations

import base64
import io
import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from skbayes._optimize.space.space import Space
from skbayes._search.ledger import FoldResult, Job, Ledger

FORMAT = 2  # The format of new files.
APPLICATION_ID = 0x736B6279  # "skby" in ASCII. It marks an SQLite file as a checkpoint.

Entries: TypeAlias = list[tuple[str, Any]]  # each with its kind
# Each of these completes the entries of an earlier release, in place. ``_compat`` adds them.
upgrades: list[Callable[[Entries], None]] = []


def _as_list(array: Any) -> Any:
    return array.tolist()


def _pack_array(array: Any) -> Any:
    """Return an array in a form that JSON holds and that keeps its type. A NumPy scalar becomes a number."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        return array.tolist()
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return {"npy": base64.b64encode(file.getvalue()).decode()}


def _unpack_array(entry: dict[str, Any]) -> Any:
    if entry.keys() != {"npy"} or not isinstance(entry["npy"], str):
        return entry
    return np.load(io.BytesIO(base64.b64decode(entry["npy"])), allow_pickle=False)


class Checkpoint:
    """An open, locked file. ``was_killed`` tells that the last search to use it died without closing it."""

    def __init__(self, path: Path, connection: sqlite3.Connection, space: Space, was_killed: bool) -> None:
        self.path, self._connection, self._space, self.was_killed = path, connection, space, was_killed
        self.label = _label(path)
        self._saved = 0, 0, 0  # How many of the ledger's points, jobs and stops are in the file.
        self._n_seen = 0  # How many results had been seen at the last step in the file.

    def load(self, digests: Callable[[int], dict[str, str]], ledger: Ledger, **extras: Any) -> dict[str, Any]:
        """Fill an empty ledger from the file, and return the file's ``search`` entry.

        ``digests(format)`` gives this search's digests, which must match the file's. A new file is started
        with them and with ``extras``, and the dict that is returned is then empty.
        """
        with _explain_errors(self.path):
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._connection.execute("BEGIN EXCLUSIVE")
            entries = self._read()
            if not entries:
                self.was_killed = False
                self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._connection.execute(f"PRAGMA user_version = {FORMAT}")
                self._connection.execute("CREATE TABLE entries (kind TEXT, content TEXT, crc INTEGER)")
                self._write("search", {"digests": digests(FORMAT), "seed": ledger.seed, **extras})
            self._connection.execute("COMMIT")
        for upgrade in upgrades:
            upgrade(entries)
        seen: list[Job] = []
        for kind, entry in entries:
            if kind == "search":
                self._check_digests(entry["digests"], digests(_pragma(self._connection, "user_version")))
                ledger.seed = entry["seed"]
            elif kind == "step":
                seen += [Job(*job) for job in entry["seen"]]
                ledger.points += [self._decode_point(*candidate) for candidate in entry["candidates"]]
                ledger.jobs += [Job(*job) for job in entry["jobs"]]
                ledger.stopped += entry["stopped"]
                ledger.hyperparameters = np.array(entry["surrogate"]) if entry["surrogate"] else None
            elif kind == "result":
                ledger.results[Job(*entry["job"])] = entry["result"]
            elif kind == "amendment":
                entries[0][1].update(entry)
        ledger.jobs[:] = dict.fromkeys(seen + ledger.jobs)
        ledger.n_seen = self._n_seen = len(seen)
        self._saved = len(ledger.points), len(ledger.jobs), len(ledger.stopped)
        return entries[0][1] if entries else {}

    def save_decisions(self, ledger: Ledger) -> None:
        """Write what was decided since the last call, all or nothing."""
        sizes = len(ledger.points), len(ledger.jobs), len(ledger.stopped)
        if sizes == self._saved:
            return
        n_points, n_jobs, n_stopped = self._saved
        step = {
            "n_seen": ledger.n_seen,
            "seen": ledger.jobs[self._n_seen : ledger.n_seen],
            "candidates": [self._encode_point(point) for point in ledger.points[n_points:]],
            "jobs": ledger.jobs[n_jobs:],
            "stopped": ledger.stopped[n_stopped:],
            "surrogate": ledger.hyperparameters,
        }
        self._write("step", step)
        self._saved, self._n_seen = sizes, ledger.n_seen

    def save_result(self, job: Job, result: FoldResult) -> None:
        self._write("result", {"job": job, "result": result}, encode=_pack_array)

    def amend(self, **extras: Any) -> None:
        """Replace some of the ``extras`` with which the file was started."""
        self._write("amendment", extras)

    def _encode_point(self, point: np.ndarray) -> tuple[int, dict[str, float]]:
        return int(point[0]), {name: point[j] for name, j in self._space.branches[int(point[0])].items()}

    def _decode_point(self, branch: int, codes: dict[str, float]) -> np.ndarray:
        point = np.full(len(self._space.axes), np.nan)
        point[[0, *(self._space.branches[branch][name] for name in codes)]] = [branch, *codes.values()]
        return point

    def _write(self, kind: str, entry: dict[str, Any], encode: Callable[[Any], Any] = _as_list) -> None:
        content = json.dumps(entry, separators=(",", ":"), default=encode)
        with _explain_errors(self.path):
            crc = zlib.crc32(f"{kind}{content}".encode())
            self._connection.execute("INSERT INTO entries VALUES (?, ?, ?)", (kind, content, crc))

    def _read(self) -> Entries:
        if self.path.stat().st_size == 0:
            return []
        if _pragma(self._connection, "application_id") != APPLICATION_ID:
            raise ValueError(f"{self.label} is no skbayes checkpoint. Give another path.")
        if (version := _pragma(self._connection, "user_version")) > FORMAT:
            raise ValueError(
                f"{self.label} has the newer format {version}; "
                f"this release reads up to format {FORMAT}. Upgrade skbayes, or give another path."
            )
        if version < 1 or _pragma(self._connection, "integrity_check") != "ok":
            raise sqlite3.DatabaseError("its pages do not fit together")
        rows = self._connection.execute("SELECT rowid, kind, content, crc FROM entries ORDER BY 1").fetchall()
        if not rows or rows[-1][0] != len(rows):
            raise sqlite3.DatabaseError("an entry is missing")
        if any(zlib.crc32(f"{kind}{content}".encode()) != crc for _, kind, content, crc in rows):
            raise sqlite3.DatabaseError("an entry does not match its checksum")
        return [(kind, json.loads(content, object_hook=_unpack_array)) for _, kind, content, _ in rows]

    def _check_digests(self, stored: dict[str, str], digests: dict[str, str]) -> None:
        if names := differences(stored, digests):
            raise ValueError(
                f"{self.label} belongs to another search, which differs in its "
                f"{' and its '.join(names)}. (That covers your functions, and the variables that they read.) "
                "Give another path, or delete the file to start afresh. "
                "In nested cross-validation give a folder, where each search keeps a file of its own."
            )


def differences(stored: dict[str, str], digests: dict[str, str]) -> list[str]:
    """Return the names of the stored digests that a search does not share."""
    return [name for name in stored if stored[name] != digests.get(name)]


def peek(path: Path) -> tuple[int, dict[str, str]] | None:
    """Return the format and the digests of a file, or None if it is in use or no checkpoint."""
    with (
        suppress(sqlite3.Error, ValueError, TypeError, KeyError),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=0)) as connection,
    ):
        (content,) = connection.execute("SELECT content FROM entries WHERE rowid = 1").fetchone()
        return _pragma(connection, "user_version"), json.loads(content)["digests"]
    return None


def _label(path: Path) -> str:
    return f"checkpoint={str(path)!r}"


def _pragma(connection: sqlite3.Connection, name: str) -> Any:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file and say what to do."""
    name = _label(path)
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if isinstance(error, BlockingIOError) or code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise RuntimeError(
                f"{name} is in use by another search. Let that end, or give another path."
            ) from error
        if isinstance(error, OSError) or code.startswith(
            ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")
        ):
            raise OSError(
                f"{name} cannot be written ({error}). Check that its folder exists, is writable and the "
                "disk is not full, then run again: the fits saved so far are kept."
            ) from error
        raise ValueError(f"{name} is damaged or no checkpoint ({error}). Give another path.") from error


@contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Hold a lock file beside ``path``, and yield whether a killed search had left it behind.

    On POSIX, a process loses SQLite's own lock when it closes any copy of the file, and two processes can
    each block the other. ``flock`` has neither fault.
    """
    lock = Path(f"{path.resolve()}-lock")
    while True:
        with ExitStack() as stack:
            with _explain_errors(path):
                file = stack.enter_context(lock.open("ab", buffering=0))
                if sys.platform != "win32":
                    import fcntl

                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(file.fileno())
                if status.st_nlink == 0:  # Its last holder removed it after we opened it, so try again.
                    continue
                file.write(b".")  # A lock file that is not empty was left by a search that died.
            try:
                yield status.st_size > 0
            finally:
                if sys.platform == "win32":  # Windows removes no open file.
                    file.close()
                with suppress(OSError):
                    lock.unlink()
            return


@contextmanager
def open_checkpoint(path: Path, space: Space) -> Iterator[Checkpoint]:
    """Open or make the file, and keep other searches out of it."""
    with _locked(path) as was_killed:
        with _explain_errors(path):
            connection = sqlite3.connect(path.absolute(), timeout=0.5, isolation_level=None)
        with closing(connection):
            yield Checkpoint(path, connection, space, was_killed)
