"""The human games that a player is judged on: never those that it trained on."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import chess
import numpy as np

from chessexp.config.stored import read_versioned
from chessexp.datamodules.loading.game_rows import read_prepared_games, read_selected_games
from chessexp.datamodules.loading.row_groups import numbers
from chessexp.datamodules.loading.selection import Selection, held_out_rows
from chessexp.datamodules.manifest import fingerprint_of, read_manifest
from chessexp.datamodules.preparing.blocks import read_blocks
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.sources import find_parts
from chessexp.datamodules.schema import SPLITS
from chessexp.errors import ChessexpError
from chessexp.evaluation.people import games_of
from chessexp.notation.games import Game
from chessexp.notation.names import Spellings
from chessexp.notation.ratings import GameRatings
from chessexp.notation.trained_games import MOST_GAMES, TrainedGames
from chessexp.players.base import Player
from chessexp.players.loading import load_player

log = logging.getLogger(__name__)

TRAINED_ON = "trained_on"  # among the reasons for skipping a game
MOST_MEAN_PLIES = 300  # people's games average about 70

GameSource = str | os.PathLike[str] | Iterable[Game]


def load_games(
    source: GameSource,
    *,
    max_games: int | None = None,
    split: str = "test",
    skipped: Counter[str] | None = None,
    person: Spellings | None = None,
    trained: TrainedGames | None = None,
) -> Iterator[Game]:
    """Yield the first games of a PGN source, of a prepared folder's `split`, or of an iterable.

    With `person`, only that player's games count. Unreadable games and the `trained` ones are
    counted by reason, in `skipped` and in a message. No game at all is an error.
    """
    skipped = Counter() if skipped is None else skipped
    games: Iterable[Game]
    if not isinstance(source, str | os.PathLike):
        games, where = source, "the list of games"
    elif folder := prepared_folder(source):
        games = chain.from_iterable(read_prepared_games(folder, each) for each in _splits(split))
        where = os.fspath(source) if split == "all" else f"the {split} split of {source}"
    else:
        games, where = read_games(os.fspath(source), skipped=skipped), os.fspath(source)
    kept = 0
    for game in games if person is None else games_of(games, person):
        if trained and trained.holds(game.game_id):
            skipped[TRAINED_ON] += 1
            continue
        yield game
        if (kept := kept + 1) == max_games:
            break
    if trained and skipped[TRAINED_ON]:
        _explain_trained(trained, f"{skipped[TRAINED_ON]:,} games of {where}", kept)
    if not kept:
        raise ChessexpError(f"There is nothing to read: {where} holds no game. Give other games.")
    if reasons := ", ".join(f"{r}: {n}" for r, n in skipped.most_common() if r != TRAINED_ON):
        log.info("Skipped unreadable games of %s (%s).", where, reasons)


def _explain_trained(trained: TrainedGames, games: str, kept: int) -> None:
    cause, remedy = "which the model trained on", "Add --include-trained to score them."
    if trained.has_unlisted:
        cause = f"which the model may have trained on: its file lists at most {MOST_GAMES:,} games"
        remedy = "Add --new-games if they were not in its training data."
    if not kept:
        raise ChessexpError(f"Nothing is left without the {games}, {cause}. {remedy}")
    log.warning(f"Left out {games}, {cause}. {remedy}")


def prepared_folder(source: str | os.PathLike[str]) -> Path | None:
    folder = os.path.expanduser(source)
    return Path(folder) if os.path.isfile(os.path.join(folder, "manifest.json")) else None


def _splits(split: str) -> tuple[str, ...]:
    return SPLITS if split == "all" else (split,)


@dataclass(frozen=True)
class UnseenGames:
    """The arguments of `load_games`, to be read once. `skipped` fills up meanwhile."""

    source: GameSource
    trained: TrainedGames | None
    max_games: int | None = None
    split: str = "test"
    person: Spellings | None = None
    skipped: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Game]:
        return load_games(**vars(self))

    def count(self) -> int | None:
        """Return about how many games the source has, for a progress bar. A stream cannot tell."""
        source = self.source
        if not isinstance(source, str | os.PathLike):
            return len(source) if isinstance(source, Sized) else None
        if folder := prepared_folder(source):
            return sum(map(read_manifest(folder).split_games, _splits(self.split)))
        parts, count = find_parts(source), 0
        for block in read_blocks(parts) if all(part.size for part in parts) else ():
            count += max(block.text.count(tag) for tag in (b"[Event ", b"[White ", b"[Result "))
            if self.max_games and count > 100 * self.max_games:  # enough, even if few are held out
                break
        return count or None


class Sample(NamedTuple):
    """Games drawn from all of a source. An id is a hash of the moves, so those with the lowest ids
    are a random sample, and the same in whatever order or place the games are stored."""

    games: list[Game]  # in stored order, each once
    skipped: Counter[str]


def sample_prepared(
    selections: Sequence[Selection], most: int | None, avoid: Sequence[TrainedGames] = ()
) -> Sample:
    ids = np.unique(np.concatenate([np.empty(0, np.uint64), *(s.game_ids() for s in selections)]))
    is_trained = np.any([np.zeros(len(ids), bool), *(each.holds(ids) for each in avoid)], axis=0)
    wanted, games = ids[~is_trained][:most], dict[int, Game]()
    for selection in selections:
        for index, table in selection.scan("game_id"):
            own = numbers(table, "game_id")
            selection.narrow(index, wanted.searchsorted(own, "right") > wanted.searchsorted(own))
        for game in read_selected_games(selection):
            games.setdefault(game.game_id, game)
    return Sample(list(games.values()), +Counter({TRAINED_ON: int(is_trained.sum())}))


def sample_pgn(source: str, most: int | None, avoid: Sequence[TrainedGames] = ()) -> Sample:
    games, skipped = dict[int, Game](), Counter[str]()

    def lowest() -> dict[int, Game]:
        wanted = set(sorted(games)[:most])
        return {game_id: game for game_id, game in games.items() if game_id in wanted}

    for game in load_games(source, skipped=skipped):
        if any(each.holds(game.game_id) for each in avoid):
            skipped[TRAINED_ON] += 1
            continue
        games.setdefault(game.game_id, game)
        if most and len(games) > 2 * most:
            games = lowest()
    return Sample(list(lowest().values()), skipped)


def games_to_avoid(
    player: Player, *, include_trained: bool = False, new_games: bool = False
) -> TrainedGames | None:
    """Return the games that would be no test of the player."""
    if include_trained:
        return None
    trained = trained_games(player)
    if trained.has_unknown:
        _note_unknown(player.name)
    return trained.listed() if new_games else trained


@cache  # so that it is said once
def _note_unknown(name: str) -> None:
    log.info(
        f"{name}, or a model that it started from, has no record of its training games. "
        "Any of those among these games are scored too."
    )


def trained_games(player: Player | Path) -> TrainedGames:
    """Return the record in the player's model file, or else what its run folder tells."""
    if isinstance(player, Path):
        player = load_player(player)
    if player.training_record is not None:
        return TrainedGames.decode(player.training_record, player.name)
    if player.model_file is None:
        return TrainedGames()
    folder = player.model_file.resolve().parents[player.model_file.suffix == ".ckpt"]
    with suppress(ChessexpError, KeyError, TypeError):  # no run of ours, or its data is gone
        summary = read_versioned(folder / "summary.json") or {}
        manifests = [read_manifest(data) for data in summary["data_dirs"]]
        if fingerprint_of(manifests) == summary["data_fingerprint"]:
            own = record_of(held_out_rows(manifests, "train"))
            return replace(own, has_unknown=bool(summary.get("init_from")))
    return TrainedGames(has_unknown=True)


def record_of(rows: Selection) -> TrainedGames:
    """List the games that have any of these rows. A set that is far too large is not even read."""
    if len(rows) > MOST_MEAN_PLIES * MOST_GAMES or len(ids := rows.game_ids()) > MOST_GAMES:
        return TrainedGames(has_unlisted=True)
    return TrainedGames.of(ids)


def ratings_for(game: Game, mover: chess.Color) -> GameRatings:
    ratings = game.white_elo, game.black_elo
    return GameRatings(*(ratings if mover == chess.WHITE else ratings[::-1]))


def board_at(game: Game, ply: int) -> chess.Board:
    """Return the position before `game.moves[ply]`, with its history."""
    board = game.start.copy()
    for move in game.moves[:ply]:
        board.push(move)
    return board
