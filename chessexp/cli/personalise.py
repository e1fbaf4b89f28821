"""`chessexp personalise`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from chessexp.cli.flags import Json, between
from chessexp.cli.person_option import Games, MaxGames, Model, NewestFirst, PersonName
from chessexp.formatting import format_table, print_json
from chessexp.notation.ratings import MAX_RATING


def personalise(
    games: Games,
    /,
    *,
    player: PersonName,
    output: Path,
    model: Model = "pretrained",
    max_games: MaxGames = 1000,
    newest_first: NewestFirst = False,
    held_out: int | None = None,
    rating: Annotated[int, between(1, MAX_RATING)] | None = None,
    passes: Annotated[int, between(1)] = 2,
    seed: Annotated[int, between(0)] = 1,
    overwrite: bool = False,
    json: Json = False,
) -> None:
    """Make a model of one player from their games.

    example: chessexp personalise export.pgn --player alice --output alice-model

    :param player: whom to imitate, as the games name them; repeat it for other spellings
    :param output: a folder, which becomes a PLAYER
    :param max_games: use only the latest N games
    :param held_out: measure on the latest N games (default: a fifth, from 5 to 100)
    :param rating: to remember (default: from the Elo tags)
    :param passes: over the games, at most
    :param seed: of the training
    :param overwrite: replace another model in the folder
    """
    from chessexp.training import personalising

    report = personalising.personalise(
        games,
        player,
        output,
        model=model,
        max_games=max_games,
        newest_first=newest_first,
        held_out=held_out,
        rating=rating,
        passes=passes,
        seed=seed,
        overwrite=overwrite,
    )
    (print_json if json else print_report)(report)


def print_report(report: dict[str, Any]) -> None:
    gain = "{:+.1f} points ({:+.1f} to {:+.1f})".format(
        *(100 * report[key] for key in ("gain", "low", "high"))
    )
    print("Move matching on the held-out games, every ply counted, with a 95% interval\n")
    counts = [report[key] for key in ("player", "games_held_out", "positions")]
    row = [*counts, f"{report['before']:.1%}", f"{report['after']:.1%}", gain]
    print(format_table(["player", "games", "moves", "before", "after", "gain"], [row]))
    print("", *_notes(report), sep="\n")
    print(f"To play it: chessexp play {shlex.quote(report['output'])}")


def _notes(report: dict[str, Any]) -> Iterator[str]:
    if not report["detectable"]:
        yield "The gain is not detectable: its interval includes 0. More games would narrow it."
    elif report["gain"] < 0:
        yield "It matches fewer of these moves than the model that it started from."
    if report["passes"]:
        yield (
            f"It learnt from {report['games_taught']} games in {report['passes']:.1f} passes, and "
            f"{report['games_to_stop_by']} others were for early stopping."
        )
    else:
        yield "Fine-tuning did not help, so the weights are unchanged."
    rating = f" and a rating of {report['rating']}" if report["rating"] else ""
    yield f"It remembers {report['repertoire_positions']:,} opening positions{rating}."
    if not rating:
        yield "The games give no rating. `chessexp rating` estimates one, and --rating sets it."
    if report["duplicates"]:
        yield f"Duplicate games left out: {report['duplicates']:,}."
    if report["games_left_out"]:
        yield f"Older games left out: {report['games_left_out']:,}. --max-games takes more."
    if not report["dated"]:
        yield "No dates tell which games are the latest, so their order did; see --newest-first."
