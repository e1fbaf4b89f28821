import json
import zlib

import chess

from chessexp.cli.main import main
from chessexp.notation.games import Game
from chessexp.notation.parsing import play_moves


def game_of(moves, result="*", elos=(None, None), fen=chess.STARTING_FEN, **tags):
    played = play_moves(chess.Board(fen), moves).move_stack
    return Game(
        game_id=zlib.crc32(moves.encode()),
        start=chess.Board(fen),
        moves=played,
        white_elo=elos[0],
        black_elo=elos[1],
        result=result,
        tags=tags,
    )


def command_output(capsys, *arguments):
    main(list(map(str, arguments)))
    return capsys.readouterr().out


def command_json(capsys, *arguments):
    return json.loads(command_output(capsys, *arguments, "--json"))
