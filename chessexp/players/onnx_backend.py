"""An exported network, run by onnxruntime on the CPU."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import GAMES_KEY
from chessexp.notation.arrays import Arrays, columns_in
from chessexp.notation.columns import Values
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS
from chessexp.notation.think_times import THINK_BINS
from chessexp.players.backends import LEGAL_MOVES, Backend
from chessexp.threads import allowed_cores

GRAPH_VERSION = 1
# Each output is named after the network's method that gives it.
MOVE_OUTPUT, OUTCOME_OUTPUT, THINK_OUTPUT = "log_probs", "outcome_log_probs", "think_log_probs"
MAX_DEFAULT_THREADS = 8  # a pass is too short to gain from more
_FATAL_ONLY = 4  # other errors are raised, and need not be printed too
# How the protobuf of the metadata entry `graph_sha256` begins. It is the last field of the file,
# and its value is the digest of all the bytes before it.
_CHECKSUM_ENTRY = b"\x72\x50\x0a\x0cgraph_sha256\x12\x40"


class OnnxBackend(Backend):
    largest_batch = 32  # a larger one falls out of the CPU's cache, and is slower
    load_weights: Callable[[], Any] | None = None  # the torch backend, if the weights are at hand

    def __init__(self, path: Path) -> None:
        self.path = path
        self._graph, self._threads = path.read_bytes(), _default_threads()
        if (is_intact := checksum_holds(self._graph)) is False:
            raise self.damaged("it does not match its checksum, graph_sha256")
        self.has_checksum = bool(is_intact)
        self._open()
        try:
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
            self._inputs = [each.name for each in self._session.get_inputs()]
            self._outputs = [each.name for each in self._session.get_outputs()]
        except UnicodeDecodeError as error:
            raise self.damaged("its metadata is not valid text") from error
        self._check_version()
        self.training_record = self.metadata.get(GAMES_KEY)
        columns = columns_in(self._inputs)
        self.needs_history = GAME_MOVES in columns
        self.columns = tuple(name for name in columns if name not in (GAME_MOVES, GAME_SLOTS))

    def log_probs(self, arrays: Arrays, legal_moves: Values) -> Values:
        return self._run(arrays, legal_moves, [MOVE_OUTPUT])[0]

    def outcome_log_probs(self, arrays: Arrays) -> Values | None:
        if OUTCOME_OUTPUT not in self._outputs:
            return None
        any_move = np.zeros((len(arrays["tokens"]), 1), np.int64)  # a finished game has none
        return self._run(arrays, any_move, [OUTCOME_OUTPUT])[0]

    def think_log_probs(self, arrays: Arrays, legal_moves: Values) -> Values | None:
        if THINK_OUTPUT not in self._outputs:
            return None
        return self._run(arrays, legal_moves, [THINK_OUTPUT])[0]

    def moves_and_outcomes(
        self, arrays: Arrays, legal_moves: Values
    ) -> tuple[Values, Values | None]:
        if OUTCOME_OUTPUT not in self._outputs:
            return self.log_probs(arrays, legal_moves), None
        moves, outcomes = self._run(arrays, legal_moves, [MOVE_OUTPUT, OUTCOME_OUTPUT])
        return moves, outcomes

    def use_threads(self, count: int) -> None:
        if count != self._threads:
            self._threads = count
            self._open()

    def in_torch(self) -> Any:
        if self.load_weights is None:
            raise ChessexpError(
                f"{self.path} is only a graph, which runs on the CPU and has no torch network. "
                "Give the .safetensors file that it was exported from."
            )
        return self.load_weights()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def _open(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._threads, _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # A graph may name files to read its tensors from. onnxruntime keeps those names within
        # one folder, so an empty one leaves a stranger's graph nothing to read.
        with tempfile.TemporaryDirectory() as empty:
            setting = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(setting, empty)
            try:
                self._session = onnxruntime.InferenceSession(
                    self._graph, options, ["CPUExecutionProvider"], enable_fallback=False
                )
            except Exception as error:  # onnxruntime's errors share no other base
                raise self.damaged(one_line(error)) from error

    def _check_version(self) -> None:
        version = self.metadata.get("format_version", "")
        if not (version.isdecimal() and len(version) < 10):
            raise self.damaged("it has no format version")
        if int(version) > GRAPH_VERSION:
            raise ChessexpError(f"{self.path} was exported by a newer chessexp. Upgrade chessexp.")

    def _run(self, arrays: Arrays, legal_moves: Values, outputs: list[str]) -> list[Values]:
        given = widened(arrays | {LEGAL_MOVES: legal_moves})
        try:
            answers = self._session.run(outputs, {name: given[name] for name in self._inputs})
        except Exception as error:
            raise self.damaged(one_line(error)) from error
        rows, moves = legal_moves.shape
        widths = {MOVE_OUTPUT: moves, OUTCOME_OUTPUT: 3, THINK_OUTPUT: len(THINK_BINS)}
        for name, answer in zip(outputs, answers, strict=True):
            if getattr(answer, "shape", None) != (rows, widths[name]) or answer.dtype.kind != "f":
                raise self.damaged(f"its {name} are not floats of the shape {rows, widths[name]}")
        return answers

    def damaged(self, reason: str) -> ChessexpError:
        return ChessexpError(
            f"{self.path} is damaged or is not a chessexp graph ({reason[:200]}). "
            "Copy it again, or write it with `chessexp export --overwrite`."
        )


def with_checksum(graph: bytes) -> bytes:
    """Return a serialised graph with its digest appended, as one more entry of its metadata."""
    return graph + _CHECKSUM_ENTRY + hashlib.sha256(graph).hexdigest().encode()


def checksum_holds(content: bytes) -> bool | None:
    """Tell whether a graph's file is as it was exported; None if it has no checksum."""
    graph, entry, _ = content.rpartition(_CHECKSUM_ENTRY)
    return with_checksum(graph) == content if entry else None


def widened(arrays: Arrays) -> Arrays:
    """Return whole numbers as int64, the one type that every ONNX runtime computes with."""
    return {
        name: values.astype(np.int64) if values.dtype.kind in "iu" else values
        for name, values in arrays.items()
    }


def _default_threads() -> int:
    """As torch: `OMP_NUM_THREADS`, or the cores that this process may use."""
    if (setting := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    return min(allowed_cores(), MAX_DEFAULT_THREADS)
