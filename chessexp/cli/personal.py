"""`analyse`, `personalise` and `rating`. `--player` is a person, and PLAYER a program."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import Json, Overwrite, between
from chessexp.errors import ChessexpError
from chessexp.formatting import format_table, interval, print_json
from chessexp.notation.ratings import MAX_RATING


def _refuse_blank(_: Any, names: list[str] | None) -> None:
    if not all(name.strip() for name in names or ()):
        raise ValueError("Give a name from the White or Black tags")


PersonName = Annotated[list[str], Parameter(validator=_refuse_blank)]
Games = Annotated[str, Parameter(help="PGN in any form")]
MaxGames = Annotated[int, between(1, 10**9)]
Model = Annotated[
    str, Parameter(help="a run folder, a .safetensors file, hf:OWNER/NAME or pretrained")
]
NewestFirst = Annotated[
    bool, Parameter(help="if dates do not show the order, the file's first game is the latest")
]


def analyse_command(
    games: Games,
    /,
    *,
    player: PersonName | None = None,
    nodes: Annotated[int, between(1)] = 100_000,
    max_games: MaxGames | None = None,
    pgn: Path | None = None,
    plot: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find accuracy and blunders in games, with Stockfish.

    example: chessexp analyse games.pgn --pgn annotated.pgn --plot games.png

    :param player: take only this person's games and moves; repeat it for other spellings
    :param nodes: Stockfish's search in each position
    :param max_games: only the first N games
    :param pgn: write the annotated games to this file
    :param plot: plot the first 12 games to this .png, .svg or .pdf file
    """
    from chessexp.evaluation.analysis.analysing import analyse_games

    result = analyse_games(
        games,
        person=player,
        nodes=nodes,
        max_games=max_games,
        pgn=pgn,
        plot=plot,
        overwrite=overwrite,
    )
    (print_json if json else print_analyses)(result)


def print_analyses(result: dict[str, Any]) -> None:
    print("{engine}, {nodes:,} nodes a position".format(**result["analyst"]))
    for number, game in enumerate(result["games"], 1):
        turn = game["turning_point"]
        print(
            f"\nGame {number}: {game['result']}" + (f", turned at {turn['move']}" if turn else "")
        )
        white, black = (_figures(game[side]) for side in ("white", "black"))
        header = ["", game["white"]["name"], game["black"]["name"]]
        print(format_table(header, [[name, white[name], black[name]] for name in white]))
    _print_totals(result["totals"])


def _print_totals(totals: dict[str, Any]) -> None:
    parts = {"all": totals} | totals["by_phase"] | totals["by_color"]
    counts = ("inaccuracies", "mistakes", "blunders", "material_given_away")
    games = f"{totals['games']:,} game{'s' * (totals['games'] != 1)}"
    intervals = "" if totals["accuracy_low"] is None else ", with 95% intervals"
    print(f"\nTotals of {totals['player'] or 'both sides'} over {games}{intervals}")
    header = ["", "moves", "accuracy", "centipawn loss", "blunder rate", *counts[:3], "material"]
    rows = [
        [
            name,
            f"{part['moves']:,}",
            interval(part, "accuracy", ".0f"),
            interval(part, "centipawn_loss", ".0f"),
            interval(part, "blunder_rate", ".1%"),
            *(part[count] for count in counts),
        ]
        for name, part in parts.items()
    ]
    print(format_table(header, rows))


def _figures(side: dict[str, Any]) -> dict[str, str]:
    phases = {f"  {phase}": value for phase, value in side["accuracy_by_phase"].items()}
    others = ("centipawn_loss", "inaccuracies", "mistakes", "blunders", "material_given_away")
    figures = {"accuracy": side["accuracy"], **phases}
    figures |= {name.replace("_", " "): side[name] for name in others}
    return {name: "-" if value is None else f"{value:.0f}" for name, value in figures.items()}


def personalise_command(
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
    :param rating: the rating that the model imitates (default: from the Elo tags)
    :param passes: the maximum number of epochs
    :param seed: the training seed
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
    if trained := report["skipped"].get("trained_on"):
        yield f"Held-out games left out because the first model trained on them: {trained:,}."
    if report["duplicates"]:
        yield f"Duplicate games left out: {report['duplicates']:,}."
    if report["games_left_out"]:
        yield f"Older games left out: {report['games_left_out']:,}. --max-games takes more."
    if not report["dated"]:
        yield "No dates tell which games are the latest, so their order did; see --newest-first."


_ESTIMATED = (
    "{player} plays like a {rating} (95% interval {low} to {high}), by {moves:,} moves in "
    "{games:,} game(s).\nThe scale is that of the games that {model} was fitted on."
)
_FITTED = (
    "Wrote {file}. On its {games:,} games, an estimate from one game is {mean_error:.0f} points "
    "off on average, and guessing the mean {guessing_error:.0f}."
)


def rating_command(
    games: Games,
    /,
    *,
    player: PersonName | None = None,
    model: Model = "pretrained",
    max_games: MaxGames | None = None,
    newest_first: NewestFirst = False,
    fit: bool = False,
    fit_file: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Estimate a player's rating from their moves.

    example: chessexp rating export.pgn --player alice

    :param player: whom to rate, as the games name them; repeat it for other spellings
    :param max_games: use the latest N games (default: 100), or fit on about N (default: 1000)
    :param fit: fit the model's rating regression on GAMES, which need ratings
    :param fit_file: the fit to read or write (default: beside the weights)
    """
    if fit == bool(player):
        raise ChessexpError("Give either --player NAME, or --fit to fit on everyone's games.")
    from chessexp.evaluation.rating import estimate_rating, fit_rating

    given: dict[str, Any] = {"model": model, "fit_file": fit_file}
    given |= {"max_games": max_games} if max_games else {}
    if player:
        result = estimate_rating(games, player, newest_first=newest_first, **given)
    else:
        result = fit_rating(games, overwrite=overwrite, **given)
    if json:
        print_json(result)
    else:
        print((_FITTED if fit else _ESTIMATED).format(model=model, **result))
