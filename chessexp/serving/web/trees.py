"""A game as a tree: read from movetext, sent to the page as a flat list, and written as PGN."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import chess
import chess.pgn
from chess.pgn import ChildNode, GameNode

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import read_clocks
from chessexp.notation.games import new_game, set_clocks
from chessexp.notation.parsing import Fault, Token, parse_move, tokenize
from chessexp.notation.tags import read_result
from chessexp.serving.web.games import (
    Json,
    Record,
    WebGame,
    after_moves,
    check_length,
    list_field,
    push_sent,
    typed_field,
)

MAX_TREE_MOVES = 50_000
_MAX_NAG_DIGITS = 3


@dataclass
class _Line:
    """The line that is being read."""

    node: GameNode  # its last move so far, or the one that it branches from
    board: chess.Board
    has_moves: bool = False
    # What stands before a variation's first move.
    comments: list[str] = field(default_factory=list)
    nags: set[int] = field(default_factory=set)


def read_tree(movetext: str, start: chess.Board) -> tuple[chess.pgn.Game, list[str]]:
    """Return the tree of movetext whose main line is legal, and each word that broke a variation.

    From such a word on, the variation is kept as a comment: `prepare` takes the game too.

    >>> game, broken = read_tree("1. e4 (1. d4 Sf6 2. c4) e5", chess.Board())
    >>> game.variations[1].comments, broken
    (['Sf6 c4'], ['Sf6'])
    """
    game = chess.pgn.Game.from_board(start)
    lines, broken = [_Line(game, start.copy(stack=False))], []
    tokens = tokenize(movetext)
    for token in tokens:
        kind, text = token
        line = lines[-1]
        is_opening = len(lines) > 1 and not line.has_moves
        comments = line.comments if is_opening else line.node.comments
        if kind == "comment" and text.strip():
            comments.append(text.removeprefix(" ").removesuffix(" "))
        elif kind == "nag" and len(text) <= 1 + _MAX_NAG_DIGITS:
            (line.nags if is_opening else line.node.nags).add(int(text[1:]))
        elif kind == "open" and line.has_moves and line.node.parent:
            lines.append(_Line(line.node.parent, line.board.copy(stack=1)))
            lines[-1].board.pop()
        elif kind == "open":  # there is no move that it could replace
            comments.append(f"({_rest_of_variation(tokens)})")
        elif kind == "close" and len(lines) > 1:
            _close(lines)
        elif kind in ("move", "null", "unreadable"):
            try:
                _extend(line, parse_move(line.board, text))
            except Fault:
                if len(lines) == 1:
                    raise
                broken.append(text)
                comments.append(_rest_of_variation(chain([token], tokens)))
                _close(lines)
            check_length(line.board.ply() - start.ply())
    return game, broken


def _extend(line: _Line, move: chess.Move) -> None:
    line.node = node = line.node.add_variation(move)
    line.board.push(move)
    if not line.has_moves:
        node.starting_comments, node.starting_nags = line.comments, line.nags
    line.has_moves = True


def _close(lines: list[_Line]) -> None:
    closed, outer = lines.pop(), lines[-1].node
    if not closed.has_moves:
        outer.comments.extend(closed.comments)
        outer.nags.update(closed.nags)


def _rest_of_variation(tokens: Iterator[Token]) -> str:
    words, depth = [], 0
    for kind, text in tokens:
        if (depth := depth + (kind == "open") - (kind == "close")) < 0:
            break
        words.append(text.strip())
    return " ".join(words)


def flatten(game: chess.pgn.Game, clocks: Sequence[float | None]) -> list[Json]:
    """Return the root and then each move, with its `parent` as an index in the list.

    Of the moves with one parent, the first continues the line. `clocks` are the main line's.
    """
    main_clocks: dict[GameNode, float | None] = dict(zip(game.mainline(), clocks, strict=False))
    rows: list[Json] = []
    waiting: list[tuple[GameNode, int, chess.Board]] = [(game, 0, game.board())]
    while waiting:
        node, parent, board = waiting.pop()
        row: Json = {"comments": node.comments, "nags": sorted(node.nags)}
        if isinstance(node, ChildNode):
            board = board.copy(stack=False)
            row |= {
                "parent": parent,
                "move": node.move.uci(),
                "san": board.san_and_push(node.move),
                "starting_comments": node.starting_comments,
                "starting_nags": sorted(node.starting_nags),
                "clock": main_clocks[node] if node in main_clocks else _own_clock(node),
            }
        waiting += [(child, len(rows), board) for child in reversed(node.variations)]
        rows.append({name: value for name, value in row.items() if value not in (None, [])})
    return rows


def _own_clock(node: ChildNode) -> float | None:
    readings = read_clocks({}, [" ".join(node.comments)]).readings
    return readings[-1] if readings else None


def _inflate(rows: Sequence[Json], game: chess.pgn.Game) -> None:
    """Give an empty game the moves that `flatten` listed."""
    if len(rows) > MAX_TREE_MOVES:
        raise ChessexpError(f"The game has over {MAX_TREE_MOVES:,} moves. Send a part of it.")
    nodes: list[GameNode] = [game]
    boards = [game.board()]
    for row in rows[1:]:
        if not 0 <= (parent := typed_field(row, "parent", int, -1)) < len(nodes):
            raise ChessexpError("A move of the tree has no parent before it. Paste the game again.")
        boards.append(boards[parent].copy(stack=False))
        node = nodes[parent].add_variation(push_sent(boards[-1], row.get("move")))
        node.starting_comments = list_field(row, "starting_comments", str)
        node.starting_nags = set(list_field(row, "starting_nags", int))
        nodes.append(node)
    for each, row in zip(nodes, rows, strict=False):
        each.comments = list_field(row, "comments", str)
        each.nags = set(list_field(row, "nags", int))


def played_tags(game: WebGame, model: Mapping[str, Any], date: datetime.date) -> dict[str, str]:
    """`model` holds the tags of the model's side, named by what follows White or Black."""
    theirs, yours = ("Black", "White") if game.human == chess.WHITE else ("White", "Black")
    tags = {"Event": "Casual game", "Site": "chessexp", "Date": f"{date:%Y.%m.%d}", "Round": "-"}
    return tags | {theirs + name: str(value) for name, value in model.items()} | {yours: "You"}


def write_pgn(game: WebGame, tags: Mapping[str, str], sent: Json) -> str:
    """Return the game's moves as the main line, with the `tree` and `side_lines` that were sent."""
    start, tags = game.whole.root(), dict(tags)
    # python-chess knows fewer names for standard chess than are in use, and refuses the others.
    variant = " ".join(tags.get("Variant", "").splitlines())
    if "Variant" in tags:
        tags["Variant"] = "Standard"
    tags["Result"], marker = _written_results(game)
    written = new_game(start, tags)
    with suppress(KeyError, ValueError):  # a FEN that the tag spells as the standard asks stays
        if chess.Board(tags["FEN"]).fen() == start.fen():
            written.headers["FEN"] = tags["FEN"]
    if "SetUp" in tags and ("FEN" not in written.headers or tags["SetUp"] == "1"):
        written.headers["SetUp"] = " ".join(tags["SetUp"].splitlines())

    _inflate(tree := list_field(sent, "tree", dict), written)
    last = _add_line(written, game.whole.move_stack, is_main=True)
    if game.record and not tree:
        _annotate_main_line(written, game.record)
    if game.resigned is not None:
        last.comments = [*last.comments, f"{chess.COLOR_NAMES[game.resigned].title()} resigns."]
    for moves in list_field(sent, "side_lines", list):
        _add_line(written, after_moves(start, moves).move_stack)
    if last.variations and isinstance(last, ChildNode):
        _repeat_last_move(last)
    return written.accept(_Exporter(variant, marker)) + "\n"


def _repeat_last_move(last: ChildNode) -> None:
    """Moves after the last would lengthen the game, so they follow a copy of it in a variation."""
    bare, siblings = last.parent.add_variation(last.move), last.parent.variations
    siblings[0], siblings[-1] = bare, last
    for name in ("comments", "nags", "starting_comments", "starting_nags"):
        kept = getattr(last, name)
        setattr(bare, name, kept)
        setattr(last, name, type(kept)())


def _written_results(game: WebGame) -> tuple[str, str]:
    """Return the Result tag, and the result after the moves: as pasted, unless it has changed."""
    result, record = game.result(), game.record
    if record and (tag := record.tags.get("Result")):
        pasted = read_result(tag, record.marker)
        if result == pasted or (pasted == "*" and result == game.whole.result()):
            return tag, read_result(None, record.marker or tag)
    return result, result


def _add_line(node: GameNode, moves: Sequence[chess.Move], is_main: bool = False) -> GameNode:
    for move in moves:
        child = node.variation(move) if node.has_variation(move) else node.add_variation(move)
        if is_main:
            node.promote_to_main(child)
        node = child
    return node


def _annotate_main_line(game: chess.pgn.Game, record: Record) -> None:
    for node, comment in zip([game, *game.mainline()], record.comments, strict=False):
        node.comments = [comment] if comment else []
    set_clocks(game, record.clocks[2:])


class _Exporter(chess.pgn.StringExporter):
    """Also writes any Variant tag, and a result after the moves that is not the tag's."""

    def __init__(self, variant: str, marker: str) -> None:
        super().__init__()
        self._variant, self._marker = variant, marker

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        super().visit_header(tagname, self._variant if tagname == "Variant" else tagvalue)

    def visit_result(self, result: str) -> None:
        super().visit_result(self._marker)
