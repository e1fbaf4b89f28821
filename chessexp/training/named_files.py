"""Files that a setting names, such as a teacher's weights: inputs count by their content."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from chessexp.caching import digest_file
from chessexp.datamodules.manifest import MANIFEST_FILE
from chessexp.errors import ChessexpError
from chessexp.training.run_folder import RunRecord


def by_content(value: Any, run_folder: str) -> Any:
    """Return a setting with a digest in place of each name of a file outside the run's folder."""
    if isinstance(value, list):
        return [by_content(each, run_folder) for each in value]
    file = _file(value)
    if file is None or file.resolve().is_relative_to(run_folder):
        return value
    return f"sha256:{digest_file(file)}"


def _file(name: Any) -> Path | None:
    """Return the file itself, the weights of `pretrained` or a run, or a set's manifest."""
    from chessexp.models.model_file import MODEL_FILE
    from chessexp.players.built_in import weights_of
    from chessexp.players.loading import PRETRAINED

    if not isinstance(name, str) or not name:
        return None
    with suppress(ChessexpError, OSError, RuntimeError):  # text that cannot be a path
        is_shipped = name.partition(":")[0] == PRETRAINED
        path = weights_of(name) if is_shipped else Path(name).expanduser()
        return next(filter(Path.is_file, (path, path / MODEL_FILE, path / MANIFEST_FILE)), None)
    return None


@contextmanager
def noting_outputs(folder: Path) -> Iterator[None]:
    """Let a file that was there before, but that the run writes to, count by its name again."""

    def times_written(record: RunRecord) -> dict[str, list[int]]:
        return {
            key: [file.stat().st_mtime_ns for file in map(_file, _listed(names)) if file]
            for key, names in record.paths.items()
            if not key.startswith(("model.", "optim."))  # these only read
        }

    before = times_written(RunRecord.read(folder) or RunRecord({}))
    try:
        yield
    finally:
        if before and (record := RunRecord.read(folder)):
            for key, times in times_written(record).items():
                if times != before[key]:
                    record.identity[key] = record.paths.pop(key)
            record.write(folder)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
