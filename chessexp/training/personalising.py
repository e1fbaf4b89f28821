"""`personalise`: from one person's games to a model of them, measured before and after."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from chessexp.caching import digest
from chessexp.datamodules.schema import in_split
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import (
    TRAINED_ON,
    GameSource,
    load_games,
    ratings_for,
    trained_games,
)
from chessexp.evaluation.metrics import Metric, estimate, mean, tally, tally_rows
from chessexp.evaluation.move_matching import MoveMatching, match_moves
from chessexp.evaluation.people import (
    colors_of,
    moment_of,
    names_in,
    oldest_first,
    own_games,
)
from chessexp.evaluation.pgn_export import as_pgn, games_text
from chessexp.files import json_text
from chessexp.models.model_paths import MODEL_FILE
from chessexp.notation.games import Game
from chessexp.notation.names import Spellings, first_spelling
from chessexp.outputs import Outputs, Place
from chessexp.players.backends import model_file, weights_digest
from chessexp.players.built_in import weights_of
from chessexp.players.loading import load_player
from chessexp.players.personal import REPERTOIRE_PLIES, Person
from chessexp.training.run_folder import RECORD_FILE

FORMAT_VERSION = 1
REPORT_FILE = "personal.json"
HELD_OUT_FILE = "held-out.pgn"
SCRATCH_FOLDER = ".personalising"
_GAIN = Metric("gain", "gain in top-1")
FEWEST_GAMES = 20
FEWEST_TAUGHT = 10
FEWEST_HELD_OUT, MOST_HELD_OUT = 5, 100
FEWEST_TO_STOP_BY, MOST_TO_STOP_BY = 3, 20
RATED_GAMES = 50  # the latest, whose median is the person's rating


class Division(NamedTuple):
    """A personal model stores a digest of this, so the names of the fields must stay."""

    taught: list[Game]
    stopping: list[Game]
    held_out: list[Game]


def personalise(
    games: GameSource,
    name: Spellings,
    output: Place,
    *,
    model: str = "pretrained",
    held_out: int | None = None,
    max_games: int = 1000,
    newest_first: bool = False,
    rating: int | None = None,
    passes: int = 2,
    seed: int = 1,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a model of the player `name` into the folder `output`, and return its report.

    It uses their latest `max_games`. `newest_first` tells the order of games without dates.
    """
    folder, weights = Path(output).expanduser(), model_file(weights_of(model))
    if not weights.is_file():
        raise ChessexpError(f"There are no weights at {weights}. Give another --model.")
    if (folder / RECORD_FILE).exists() or (folder / MODEL_FILE).resolve() == weights.resolve():
        raise ChessexpError(
            f"{folder} holds a run, or the model to start from. Give another --output."
        )
    outputs = Outputs("personalise", [games, weights], overwrite)
    paths = [folder / file for file in (REPORT_FILE, HELD_OUT_FILE, MODEL_FILE)]
    earlier = _stored_request(folder / MODEL_FILE)
    for path in paths:
        outputs.check(path, recognised=earlier is not None)
    played = own_games(load_games(games, person=name), name)
    name = first_spelling(name)
    distinct = oldest_first(played, newest_first=newest_first)
    own = distinct[-max_games:]
    division = divide(own, name, held_out)
    person = describe_person(own, name, division, rating)
    asked = [weights_digest(weights), division, person, passes, seed]
    request = digest(repr(asked).encode())
    if earlier not in (None, request) and not overwrite:  # the same command again loses nothing
        raise ChessexpError(f"{folder} holds another model. Use a new folder, or add --overwrite.")

    unseen = _unseen_games(division.held_out, weights, model)
    # The person's rating stands in where a game has none, for the first model as for theirs.
    taught, stopping, rated = (
        [
            replace(
                g, white_elo=g.white_elo or person.rating, black_elo=g.black_elo or person.rating
            )
            for g in part
        ]
        for part in division._replace(held_out=unseen)
    )

    def matching(spec: str | Path) -> MoveMatching:
        with load_player(spec) as player:
            return match_moves(player, rated, skip_plies=0, person=name, include_trained=True)

    before = matching(model)
    from chessexp.training.personal_training import fine_tune  # Lightning takes seconds to import

    with _scratch(folder) as scratch, ExitStack() as writing:
        tuned = scratch / MODEL_FILE
        kept = fine_tune(
            weights, taught, stopping, person, tuned, passes=passes, seed=seed, request=request
        )
        report = compare(before, matching(tuned)) | {
            "player": person.name,
            "rating": person.rating,
            "games_taught": len(division.taught),
            "games_to_stop_by": len(division.stopping),
            "games_left_out": len(distinct) - len(own),
            "duplicates": len(played) - len(distinct),
            "skipped": dict(+Counter({TRAINED_ON: len(division.held_out) - len(unseen)})),
            "dated": len({moment_of(game) for game in own} - {()}) > 1,
            "passes": kept,
            "repertoire_positions": len(person.repertoire),
        }
        # They replace the old files in reverse order, and only once all three are whole.
        new_report, new_games, new_model = (
            writing.enter_context(outputs.writing(path, recognised=earlier is not None))
            for path in paths
        )
        new_report.write_text(json_text({"format_version": FORMAT_VERSION, **report}), "utf-8")
        new_games.write_text(games_text(map(as_pgn, unseen)), "utf-8")
        shutil.copyfile(tuned, new_model)
        (folder / REPORT_FILE).unlink(missing_ok=True)  # never beside another model than its own
    return report | {"output": str(folder)}


def _unseen_games(held_out: Sequence[Game], weights: Path, model: str) -> list[Game]:
    """Return those that the first model did not train on. The rest would be no test."""
    trained = trained_games(weights).listed()
    unseen = [game for game in held_out if not trained.holds(game.game_id)]
    if len(unseen) < FEWEST_HELD_OUT:
        raise ChessexpError(
            f"{model} trained on {len(held_out) - len(unseen)} of the {len(held_out)} held-out "
            "games, which leaves too few to measure on. Give newer games, or another --model."
        )
    return unseen


def _stored_request(model: Path) -> str | None:
    """Return the digest of what a personal model was made from; None for any other file."""
    if not model.is_file():
        return None
    from chessexp.models.model_file import load_model

    with suppress(ChessexpError):
        request: str | None = load_model(model).training.get("request")
        return request
    return None


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Yield an empty folder at a fixed place, so that what a killed command left is cleared."""
    scratch, is_new = folder / SCRATCH_FOLDER, not folder.exists()
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def divide(games: Sequence[Game], name: str, held_out: int | None = None) -> Division:
    """Hold out the last of `games`, by default a fifth, and some of the rest to stop by."""
    if len(games) < FEWEST_GAMES:
        raise ChessexpError(
            f"There are only {len(games)} distinct games in which {name!r} moves. "
            f"Give at least {FEWEST_GAMES}."
        )
    if held_out is None:
        held_out = min(max(len(games) // 5, FEWEST_HELD_OUT), MOST_HELD_OUT)
    if not FEWEST_HELD_OUT <= held_out <= len(games) - FEWEST_TAUGHT:
        raise ChessexpError(
            f"Cannot hold out {held_out} of {len(games)} games. "
            f"Give --held-out {FEWEST_HELD_OUT} to {len(games) - FEWEST_TAUGHT}."
        )
    # The lowest remainders are `prepare`'s test and validation games, which `train` never learns.
    rest = sorted(games[:-held_out], key=lambda game: game.game_id % 100)
    never_trained = int((~in_split(np.array([g.game_id for g in rest], np.uint64), "train")).sum())
    stopping = max(min(len(rest) // 10, MOST_TO_STOP_BY), FEWEST_TO_STOP_BY, never_trained)
    return Division(rest[stopping:], rest[:stopping], list(games[-held_out:]))


def describe_person(
    games: Sequence[Game], name: str, division: Division, rating: int | None
) -> Person:
    """Return what the model remembers. No move of a held-out game is in it."""
    sides = [(game, color) for game in games for color in colors_of(game, name)]
    [(spelling, _)] = Counter(names_in(game)[color] for game, color in sides).most_common(1)
    tagged = [own for game, color in sides if (own := ratings_for(game, color)[0])]
    if rating is None and tagged:
        rating = round(median(tagged[-RATED_GAMES:]))
    return Person(spelling, rating, repertoire([*division.taught, *division.stopping], name))


def repertoire(games: Sequence[Game], name: str) -> dict[str, dict[str, int]]:
    """Count the person's moves in each opening position that they have met more than once."""
    played: dict[str, Counter[str]] = defaultdict(Counter)
    for game in games:
        board, colors, met = game.start.copy(), colors_of(game, name), set()
        for move in game.moves[: max(REPERTOIRE_PLIES - board.ply(), 0)]:
            if board.turn in colors and (position := board.epd()) not in met:
                met.add(position)
                played[position][move.uci()] += 1
            board.push(move)
    return {position: dict(moves) for position, moves in played.items() if moves.total() > 1}


def compare(before: MoveMatching, after: MoveMatching) -> dict[str, Any]:
    """Return top-1 `before` and `after`, and their difference with its 95% interval."""
    old, new = (tally_rows(side.per_game(), "top1") for side in (before, after))
    gains = tally((game, new[game][0] - hits, moves) for game, (hits, moves) in old.items())
    gain, low, high = estimate(gains, _GAIN).within(-1, 1)
    return {
        "before": mean(old),
        "after": mean(new),
        "gain": gain,
        "low": low,
        "high": high,
        "detectable": low is not None and high is not None and not low <= 0 <= high,
        "games_held_out": len(gains),
        "positions": sum(moves for _, moves in gains.values()),
    }
