"""Reads back what W&B recorded offline, for which it has no public reader."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

FILE_HEADER = 7
BLOCK = 32768
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, kind
WHOLE, LAST = 1, 4


@dataclass
class OfflineRun:
    """One process's part of a run; a resumed run has several with the same id."""

    files: Path  # tables are under media/table, and pages under media/html
    id: str = ""
    name: str = ""
    group: str = ""
    project: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)  # rows; a table's parts are under "key.path" etc.
    summary: dict = field(default_factory=dict)  # only what was set explicitly
    x_axes: dict = field(default_factory=dict)  # a metric's name or pattern -> its x axis
    artifacts: list = field(default_factory=list)  # (type, the names of its files)
    exit_code: int | None = None

    def values(self, key):
        return [row[key] for row in self.history if key in row]


def read_offline_runs(run_folder):
    """Return the parts recorded in a run folder, oldest first."""
    return [_read(path) for path in sorted(Path(run_folder).glob("wandb/offline-run-*/*.wandb"))]


def _read(path):
    run = OfflineRun(files=path.parent / "files")
    for record in _records(path.read_bytes()):
        kind = record.WhichOneof("record_type")
        if kind == "run":
            start = record.run
            run.id, run.name, run.group = start.run_id, start.display_name, start.run_group
            run.project, run.tags = start.project, list(start.tags)
            run.config.update(_items(start.config.update))
        elif kind == "history":
            run.history.append(_items(record.history.item))
        elif kind == "summary":
            run.summary.update(_items(record.summary.update))
        elif kind == "metric":
            run.x_axes[record.metric.name or record.metric.glob_name] = record.metric.step_metric
        elif kind == "artifact":
            contents = record.artifact.manifest.contents
            run.artifacts.append((record.artifact.type, [entry.path for entry in contents]))
        elif kind == "exit":
            run.exit_code = record.exit.exit_code
    return run


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(content):
    offset, pending = FILE_HEADER, b""
    while True:
        if (room := BLOCK - offset % BLOCK) < CHUNK_HEADER.size:
            offset += room
        if offset + CHUNK_HEADER.size > len(content):
            return
        _, length, kind = CHUNK_HEADER.unpack_from(content, offset)
        offset += CHUNK_HEADER.size + length
        if offset > len(content):  # the process was killed in the middle of a write
            return
        pending += content[offset - length : offset]
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""
