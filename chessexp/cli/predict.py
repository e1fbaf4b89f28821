"""`chessexp predict`"""

from pathlib import Path

from chessexp.cli.flags import Json, Overwrite, Play, PlayerName
from chessexp.formatting import print_json
from chessexp.players.settings import PlaySettings


def predict(
    player: PlayerName,
    file: str,
    /,
    *,
    output: Path,
    play: Play = PlaySettings(),
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score every position of a PGN or a table of FENs.

    example: chessexp predict pretrained games.pgn --output moves.parquet

    :param file: PGN in any form, or FENs in a CSV, Parquet, EPD or text file
    :param output: a .parquet or .csv file
    """
    from chessexp.evaluation.predicting import predict_file
    from chessexp.players.loading import load_player

    with load_player(player, play) as opened:
        result = predict_file(opened, file, output, overwrite=overwrite)
    if json:
        print_json(result)
        return
    skipped = f" Skipped {result['skipped']:,} that cannot be read." if result["skipped"] else ""
    print(f"Wrote {result['positions']:,} positions to {output}.{skipped}")
