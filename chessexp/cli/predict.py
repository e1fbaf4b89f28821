"""`chessexp predict`"""

from collections.abc import Sequence

from chessexp.cli.options import CommandParser, print_json
from chessexp.cli.player_options import add_player_options, open_player, output_file, show_progress


def main(arguments: Sequence[str]) -> None:
    example = "chessexp predict pretrained games.pgn --output moves.parquet"
    parser = CommandParser("predict", example=example)
    add_player_options(parser, temperature=False)
    parser.add_argument(
        "file", metavar="FILE", help="PGN in any form, or FENs in a CSV, Parquet, EPD or text file"
    )
    parser.add_argument(
        "--output", required=True, type=output_file, metavar="OUT", help="a .parquet or .csv file"
    )
    options = parser.parse_args(arguments)

    from chessexp.evaluation.predicting.scoring import predict_file

    with open_player(options) as player:
        result = predict_file(player, options.file, options.output, progress=show_progress())
    if options.json:
        print_json(result)
        return
    skipped = f" Skipped {result['skipped']:,} that cannot be read." if result["skipped"] else ""
    print(f"Wrote {result['positions']:,} positions to {options.output}.{skipped}")
