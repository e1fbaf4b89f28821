"""The error of `rating` from 1, 10 and 50 games, beside guessing the mean.

python benchmarks/rating_error.py GAMES.pgn [MORE.pgn]

Each named player's latest games are cut into groups of each size. The truth is the mean of a
group's Elo tags, which the estimate never sees. The guess is the mean of all truths.
"""

import argparse
from collections import defaultdict

import numpy as np

from chessexp import load
from chessexp.evaluation.game_sources import load_games, ratings_for
from chessexp.evaluation.people import colors_of, names_in, oldest_first
from chessexp.evaluation.rating import FitFile
from chessexp.evaluation.rating_formula import score_sides
from chessexp.evaluation.statistics import clustered_means

SIZES = (1, 10, 50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="pretrained")
    options = parser.parse_args()
    fit, player, games_by_name = (
        FitFile(options.model).read(),
        load(options.model),
        defaultdict(list),
    )
    for game in (game for file in options.files for game in load_games(file)):
        for color, name in names_in(game).items():
            if ratings_for(game, color)[0] and len(game.moves) > 1:
                games_by_name[name].append(game)

    groups = defaultdict(list)  # by size: the player's number, the truth and the estimate
    for number, (name, games) in enumerate(games_by_name.items()):
        own = [(game, colors_of(game, name)[0]) for game in oldest_first(games)[-max(SIZES) :]]
        sides = [score_sides(player, game)[color] for game, color in own]
        tags = [ratings_for(game, color)[0] or 0 for game, color in own]
        for size in SIZES:
            for at in range(0, len(own) - size + 1, size):
                some, truth = sides[at : at + size], np.mean(tags[at : at + size])
                groups[size].append((number, truth, *fit.formula(some).estimate(some)))
                if size == max(SIZES):
                    print(
                        name,
                        "is {:.0f}, estimated {:.0f} ({:.0f} to {:.0f})".format(
                            *groups[size][-1][1:]
                        ),
                    )
    for size, rows in groups.items():
        who, truth, found, low, high = np.array(rows).T
        scores = [abs(found - truth), abs(truth.mean() - truth), (low <= truth) & (truth <= high)]
        sums = np.stack([np.bincount(who.astype(int), score) for score in scores], 1)
        error, guess, covered = clustered_means(sums, np.bincount(who.astype(int)))
        print(
            f"{size} game(s), {len(rows)} estimates of {len(set(who))} players:",
            "mean error {:.0f} ({:.0f} to {:.0f}),".format(*(end or np.nan for end in error)),
            f"bias {np.mean(found - truth):+.0f}, guessing {guess.value:.0f};",
            f"intervals of {np.mean(high - low) / 2:.0f} each way cover {covered.value:.1%}",
        )


if __name__ == "__main__":
    main()
