"""A search's ledger in an SQLite file.

Format 1 is one table, ``entries``, of JSON texts with a CRC-32 each, in the order written:

- ``search``, once: the digests, the seed, and the folds if the splitter is unseeded;
- ``step``: the candidates, jobs and stops that were decided when ``n_seen`` results were known;
- ``result``: one fold of one candidate.

A candidate is its branch and a code for each parameter. The header's ``user_version`` is the format.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from skbayes._optimize._space import Space
from skbayes._search._fingerprint import digest
from skbayes._search._folds import Split
from skbayes._search._ledger import FoldResult, Job, Ledger

FORMAT = 1
APPLICATION_ID = 0x736B6279  # "skby"


def is_unseeded(splitter: Any) -> bool:
    """Tell whether a splitter gives other folds each time."""
    seed = getattr(splitter, "random_state", 0)
    return bool(getattr(splitter, "shuffle", True)) and not isinstance(seed, int | np.integer)


def fold_digest(splitter: Any, splits: Sequence[Split]) -> str:
    """Return a digest of the folds or, where they change each time, of the way in which they are drawn."""
    if is_unseeded(splitter):
        return digest((type(splitter), [(len(split.train) + len(split.test)) for split in splits]))
    return digest([(np.asarray(split.train), np.asarray(split.test)) for split in splits])


class Checkpoint:
    """An open file that no other process can use."""

    def __init__(self, path: Path, connection: sqlite3.Connection, space: Space) -> None:
        self._path, self._connection, self._space = path, connection, space
        self._saved = 0, 0, 0  # candidates, jobs and stops

    def load(self, digests: dict[str, str], ledger: Ledger, splits: list[Split], keep_folds: bool) -> None:
        """Fill an empty ledger from the file, and ``splits`` if the file keeps them; or start the file."""
        with _explained(self._path):
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._connection.execute("BEGIN EXCLUSIVE")
            entries = self._read()
            if not entries:
                folds = [[np.asarray(s.train), np.asarray(s.test)] for s in splits] if keep_folds else None
                self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._connection.execute(f"PRAGMA user_version = {FORMAT}")
                self._connection.execute("CREATE TABLE entries (kind TEXT, content TEXT, crc INTEGER)")
                self._write("search", {"digests": digests, "seed": ledger.seed, "folds": folds})
            self._connection.execute("COMMIT")
        for kind, entry in entries:
            if kind == "search":
                self._check_digests(entry["digests"], digests)
                ledger.seed = entry["seed"]
                if entry["folds"]:
                    splits[:] = [Split(*map(np.array, fold)) for fold in entry["folds"]]
            elif kind == "step":
                ledger.points += [self._point(*candidate) for candidate in entry["candidates"]]
                ledger.jobs += [Job(*job) for job in entry["jobs"]]
                ledger.stopped += entry["stopped"]
                ledger.n_seen = entry["n_seen"]
                ledger.hyperparameters = np.array(entry["surrogate"]) if entry["surrogate"] else None
            else:
                ledger.results[Job(*entry["job"])] = entry["result"]
        self._saved = len(ledger.points), len(ledger.jobs), len(ledger.stopped)

    def save_decisions(self, ledger: Ledger) -> None:
        """Write what was decided since the last call, all or nothing."""
        sizes = len(ledger.points), len(ledger.jobs), len(ledger.stopped)
        if sizes == self._saved:
            return
        n_points, n_jobs, n_stopped = self._saved
        step = {
            "n_seen": ledger.n_seen,
            "candidates": [self._candidate(point) for point in ledger.points[n_points:]],
            "jobs": ledger.jobs[n_jobs:],
            "stopped": ledger.stopped[n_stopped:],
            "surrogate": ledger.hyperparameters,
        }
        self._write("step", step)
        self._saved = sizes

    def save_result(self, job: Job, result: FoldResult) -> None:
        self._write("result", {"job": job, "result": result})

    def _candidate(self, point: np.ndarray) -> tuple[int, dict[str, float]]:
        return int(point[0]), {name: point[j] for name, j in self._space.branches[int(point[0])].items()}

    def _point(self, branch: int, codes: dict[str, float]) -> np.ndarray:
        point = np.full(len(self._space.axes), np.nan)
        point[[0, *(self._space.branches[branch][name] for name in codes)]] = [branch, *codes.values()]
        return point

    def _write(self, kind: str, entry: dict[str, Any]) -> None:
        content = json.dumps(entry, separators=(",", ":"), default=lambda array: array.tolist())
        with _explained(self._path):
            crc = zlib.crc32(f"{kind}{content}".encode())
            self._connection.execute("INSERT INTO entries VALUES (?, ?, ?)", (kind, content, crc))

    def _read(self) -> list[tuple[str, Any]]:
        def pragma(name: str) -> Any:
            return self._connection.execute(f"PRAGMA {name}").fetchone()[0]

        if self._path.stat().st_size == 0:
            return []
        if pragma("application_id") != APPLICATION_ID:
            raise ValueError(f"checkpoint={str(self._path)!r} is no skbayes checkpoint. Give another path.")
        if pragma("user_version") > FORMAT:
            raise ValueError(
                f"checkpoint={str(self._path)!r} has the newer format {pragma('user_version')}; "
                f"this release reads up to format {FORMAT}. Upgrade skbayes, or give another path."
            )
        if pragma("integrity_check") != "ok":
            raise sqlite3.DatabaseError("its pages do not fit together")
        rows = self._connection.execute("SELECT kind, content, crc FROM entries ORDER BY rowid").fetchall()
        if not rows or any(zlib.crc32(f"{kind}{content}".encode()) != crc for kind, content, crc in rows):
            raise sqlite3.DatabaseError("an entry does not match its checksum")
        return [(kind, json.loads(content)) for kind, content, _ in rows]

    def _check_digests(self, stored: dict[str, str], digests: dict[str, str]) -> None:
        differences = [name for name in stored if stored[name] != digests[name]]
        if differences:
            raise ValueError(
                f"checkpoint={str(self._path)!r} belongs to another search, which differs in its "
                f"{' and its '.join(differences)}. Give another path, or delete the file to start afresh. "
                "In nested cross-validation give a folder, where each search keeps a file of its own."
            )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file and the way on."""
    name = f"checkpoint={str(path)!r}"
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise RuntimeError(
                f"{name} is in use by another search. Let that end, or give another path."
            ) from error
        if code.startswith(
            ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")
        ):
            raise OSError(
                f"{name} cannot be written ({error}). Check that its folder exists, is writable and the "
                "disk is not full, then run again: the fits saved so far are kept."
            ) from error
        raise ValueError(f"{name} is damaged or no checkpoint ({error}). Give another path.") from error


@contextmanager
def open_checkpoint(
    location: str | os.PathLike[str], digests: dict[str, str], space: Space
) -> Iterator[Checkpoint]:
    """Open the file at ``location``; in a folder, the file that is named after this search."""
    path = Path(location).expanduser()
    if os.fspath(location).endswith(("/", os.sep)):
        path.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        path /= f"{digest(digests)[:16]}.sqlite"
    with _explained(path):
        connection = sqlite3.connect(path.absolute(), timeout=0.5, isolation_level=None)
    with closing(connection):
        yield Checkpoint(path, connection, space)
