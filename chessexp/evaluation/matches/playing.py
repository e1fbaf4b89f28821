"""Two players against each other, from varied openings with both colours."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import chess
import chess.pgn
from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.starts import Opening, choose_openings
from chessexp.evaluation.metrics import Metric, Tally, estimate, tally
from chessexp.evaluation.pgn_export import SaveGames
from chessexp.evaluation.statistics import elo_difference
from chessexp.notation.clocks import clocks_at
from chessexp.notation.games import new_game, set_clocks
from chessexp.notation.time_controls import TimeControl
from chessexp.players.base import Clocks, Player
from chessexp.players.engines import EngineFailure

MATCH_SCORE = Metric("match_score", "match score", "%", 1, main=True, interval="wilson")
GAMES = 20
MAX_GAMES = 5000
MAX_PLIES = 400


@dataclass
class MatchGame:
    opening: Opening
    color: chess.Color  # the first player's
    board: chess.Board
    result: str = "*"
    ending: str = "unterminated"
    clocks: Clocks | None = None  # of the side to move

    @property
    def opening_name(self) -> str:
        """The opening's moves, after its FEN if it has one."""
        start = self.board.root()
        fen = "" if start == chess.Board() and self.opening else start.fen()
        return f"{fen} {start.variation_san(self.opening)}".strip()

    @property
    def points(self) -> float:
        """The first player's points. An unfinished game has none."""
        white = {"1-0": 1.0, "1/2-1/2": 0.5, "0-1": 0.0}[self.result]
        return white if self.color == chess.WHITE else 1 - white


@dataclass(frozen=True)
class Match:
    player: dict[str, Any]
    opponent: dict[str, Any]
    games: list[MatchGame]  # each two in a row share an opening
    time_control: TimeControl | None = None

    def per_game(self) -> list[dict[str, Any]]:
        """Return rows that pair up with those of any match of the same length and seed."""
        return [
            {
                "opening": game.opening_name,
                "color": chess.COLOR_NAMES[game.color],
                "points": game.points,
                "ending": game.ending,
                "plies": len(game.board.move_stack),
            }
            for game in self.games
        ]

    def distinct_games(self) -> int:
        return len({(g.board.root().fen(), g.color, *g.board.move_stack) for g in self.games})

    def tally(self) -> Tally:
        """Return the points by opening. Games that repeat others move for move add no weight."""
        weight = self.distinct_games() / len(self.games)
        return tally((game.opening_name, game.points * weight, weight) for game in self.games)

    def to_json(self) -> dict[str, Any]:
        points = [game.points for game in self.games]
        score = estimate(self.tally(), MATCH_SCORE)
        endings = [game.ending for game in self.games]
        return {
            "player": self.player,
            "opponent": self.opponent,
            "time_control": self.time_control and str(self.time_control),
            "games": len(points),
            "distinct_games": self.distinct_games(),
            "wins": points.count(1),
            "draws": points.count(0.5),
            "losses": points.count(0),
            **score.fields("score"),
            **elo_difference(score, len(points)).fields("elo"),
            "endings": {ending: endings.count(ending) for ending in sorted(set(endings))},
        }

    def pgn_games(self) -> list[chess.pgn.Game]:
        records = []
        for number, game in enumerate(self.games, 1):
            tags = {"Event": "chessexp match", "Round": str(number), "Result": game.result}
            sides = ("White", "Black") if game.color == chess.WHITE else ("Black", "White")
            for side, who in zip(sides, (self.player, self.opponent), strict=True):
                tags[side] = who["name"]
                if "engine" in who:
                    tags[f"{side}Engine"] = who["engine"]
            tags |= {"Ending": game.ending, "OpeningPlies": str(len(game.opening))}
            if self.time_control:
                tags["TimeControl"] = str(self.time_control)
            records.append(new_game(game.board, tags))
            if clocks := game.clocks:  # the reading after a move is the one before its side's next
                set_clocks(records[-1], [*clocks.earlier, clocks.clock, clocks.opponent_clock][2:])
        return records


def play_match(
    player: Player,
    opponent: Player,
    games: int = GAMES,
    *,
    seed: int = 0,
    starts: Sequence[chess.Board] | None = None,
    time_control: TimeControl | None = None,
    max_plies: int = MAX_PLIES,
    save_games: SaveGames | None = None,
) -> Match:
    """Play `games` games in all, side by side. `seed` chooses the openings.

    `starts` are openings to play instead, in order and round again if they are too few.

    If an engine fails there is no score, since the games that end first are the decisive ones.
    `save_games` is called even then, and after Ctrl-C, with `*` for the unfinished games.
    """
    if not 1 <= games <= MAX_GAMES:
        raise ChessexpError(f"Cannot play {games} games. Ask for 1 to {MAX_GAMES}.")
    pairs = (games + 1) // 2
    boards = islice(cycle(starts or map(_board_after, choose_openings(pairs, seed))), pairs)
    schedule = [_set_up(b, color, time_control) for b in boards for color in chess.COLORS][:games]
    match = Match(player.describe(), opponent.describe(), schedule, time_control)
    try:
        with tqdm(total=games, desc="match", unit="game", disable=None, leave=False) as bar:
            while playing := [game for game in schedule if game.result == "*"]:
                bar.update(games - len(playing) - bar.n)
                _move(player, [g for g in playing if g.board.turn == g.color], max_plies)
                _move(opponent, [g for g in playing if g.board.turn != g.color], max_plies)
    except EngineFailure as error:
        finished = sum(game.result != "*" for game in schedule)
        raise EngineFailure(
            f"The match stopped after {finished} of {games} games and has no score. {error}"
        ) from error
    finally:
        if save_games:
            save_games(match.pgn_games())
    return match


def _board_after(opening: Opening) -> chess.Board:
    board = chess.Board()
    for move in opening:
        board.push(move)
    return board


def _set_up(start: chess.Board, color: chess.Color, control: TimeControl | None) -> MatchGame:
    plies = len(start.move_stack)  # the opening takes no time
    clocks = clocks_at(plies, [control.base_seconds] * (plies + 2), *control) if control else None
    return MatchGame(tuple(start.move_stack), color, start.copy(), clocks=clocks)


def _move(mover: Player, games: list[MatchGame], max_plies: int) -> None:
    games = [game for game in games if game.result == "*"]
    if untimed := [game for game in games if not game.clocks]:
        for game, move in zip(untimed, mover.moves([game.board for game in untimed]), strict=True):
            _play(game, move, mover, max_plies)
    for game in games:  # one at a time, since a batch's time belongs to no one game
        if (clocks := game.clocks) is None or clocks.clock is None:
            continue
        started = time.perf_counter()
        [move] = mover.moves([game.board], None, clocks=[clocks])
        # To the millisecond, which is what the PGN keeps.
        if (spent := round(time.perf_counter() - started, 3)) < clocks.clock:
            _play(game, move, mover, max_plies)
            game.clocks = clocks.after(spent)
        else:
            game.result, game.ending = _result_on_time(game.board), "time forfeit"


def _play(game: MatchGame, move: chess.Move, mover: Player, max_plies: int) -> None:
    board = game.board
    if not board.is_legal(move):
        raise ChessexpError(f"{mover.name} played {move} in {board.fen()}. It is illegal.")
    board.push(move)
    if outcome := board.outcome():
        game.result = outcome.result()
        game.ending = outcome.termination.name.lower().replace("_", " ")
    elif ending := _draw_by_rule(board, max_plies):
        game.result, game.ending = "1/2-1/2", ending


def _result_on_time(board: chess.Board) -> str:
    if board.has_insufficient_material(not board.turn):
        return "1/2-1/2"
    return "0-1" if board.turn == chess.WHITE else "1-0"


def _draw_by_rule(board: chess.Board, max_plies: int) -> str | None:
    # Not `claim_draw`, which ends a game one move early, where the mover might have varied.
    if board.is_repetition(3):
        return "threefold repetition"
    if board.is_fifty_moves():
        return "fifty moves"
    return "move limit" if len(board.move_stack) >= max_plies else None
