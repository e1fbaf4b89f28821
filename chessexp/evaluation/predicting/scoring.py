"""From a file of positions to a table of a player's answers, a batch at a time."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.predicting.fen_files import Fens, open_fens
from chessexp.evaluation.predicting.questions import Complain, Question, Questions
from chessexp.evaluation.predicting.tables import check_table_name, table_writer
from chessexp.notation.histories import has_history
from chessexp.notation.parsing import parse_fen
from chessexp.players.base import Player, Policy

BATCH = 256
_GAME_ENDINGS = (".pgn", ".zip")
_ANSWER = {"fen": pa.string(), "move": pa.string(), "probability": pa.float64()}
_PLAYED = {"played": pa.string(), "played_probability": pa.float64()}


def predict_file(
    player: Player, source: str | os.PathLike[str], output: Path, *, progress: bool = False
) -> dict[str, Any]:
    """Write a row for each position of `source`, naming on stderr whatever is left out.

    The output appears only when it is whole. A source with no readable position is an error.
    """
    source, summary = os.path.expanduser(source), {"positions": 0, "skipped": 0}
    check_table_name(output)
    if output.exists() and os.path.exists(source) and output.samefile(source):
        raise ChessexpError(f"{output} is the file to be read. Give --output another name.")

    def complain(message: str) -> None:
        summary["skipped"] += 1
        # A file's text must not be able to steer the terminal.
        tqdm.write("Skipped " + "".join(filter(str.isprintable, message)), sys.stderr)

    questions = _open(source, complain, player.needs_history)
    fields = questions.origin | _ANSWER | (_PLAYED if questions.are_games else {})
    with (
        table_writer(output, pa.schema(fields)) as write,
        tqdm(total=questions.total, unit=" positions", disable=not progress) as bar,
    ):
        while batch := list(islice(questions.stream, BATCH)):
            write([row[: len(fields)] for row in _answers(player, batch)])
            summary["positions"] += len(batch)
            bar.update(len(batch))
        if not summary["positions"]:
            raise ChessexpError(
                f"{source} holds no position that can be scored. Give PGN, one FEN a line, or a "
                "table with a column named fen."
            )
    return summary | {"output": str(output), "player": player.describe()}


def _open(source: str, complain: Complain, needs_history: bool) -> Questions:
    is_games = any(end.lower() in _GAME_ENDINGS for end in Path(source).suffixes[-2:])
    if os.path.isfile(source) and not is_games and (fens := open_fens(source)):
        stream = _fen_questions(source, fens, complain, needs_history)
        return Questions({fens.unit: pa.int64()}, stream, total=fens.total)
    from chessexp.evaluation.predicting.game_questions import game_questions

    return game_questions(source, complain, needs_history)


def _fen_questions(
    source: str, fens: Fens, complain: Complain, needs_history: bool
) -> Iterator[Question]:
    for number, text in fens.numbered:
        try:
            board = parse_fen(text)
        except ChessexpError as error:
            complain(f"{source}, {fens.unit} {number}: {one_line(error)}")
            continue
        if needs_history and not has_history(board):
            raise ChessexpError(f"This model reads a game's moves, which {source} lacks. Give PGN.")
        yield Question((number,), board)


def _answers(player: Player, batch: list[Question]) -> Iterator[tuple[Any, ...]]:
    is_open = [any(question.board.generate_legal_moves()) for question in batch]
    asked = [question for question, has_move in zip(batch, is_open, strict=True) if has_move]
    policies: Iterator[Policy] = iter(
        player.policies(
            [question.board for question in asked],
            [question.ratings for question in asked],
            clocks=[question.clocks for question in asked],
        )
    )
    for (origin, board, played, _, _), has_move in zip(batch, is_open, strict=True):
        policy = next(policies) if has_move else {}
        best, _ = max(policy.items(), key=itemgetter(1), default=(None, 0))
        shares = [
            policy.get(move, 0.0) if move and player.has_policy else None for move in (best, played)
        ]
        yield (
            *origin,
            board.fen(),
            best and best.uci(),
            shares[0],
            played and played.uci(),
            shares[1],
        )
