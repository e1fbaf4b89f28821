"""Games that come as rows: Parquet, CSV and JSON. Each becomes PGN, to take the path of files."""

import csv
import glob
import json
import os
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from chessexp.datamodules.preparing.archives import TABLE_NAME, Text
from chessexp.errors import ChessexpError, one_line
from chessexp.notation.clocks import from_minutes
from chessexp.notation.tables import MOVE_COLUMNS, column_key
from chessexp.notation.text import decode_lines

HUB_PREFIX = "hf://"
MAX_RECORD_BYTES = 1 << 26  # a month of chess.com's games is one JSON value

_ROWS_AT_ONCE = 512
_HEAD_BYTES = 1 << 14
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"\w+"\s*:')
_ENDS_IN_RESULT = r"(?:1-0|0-1|1/2|\*|½)\s*$"
_TAG_COLUMNS = {
    **dict.fromkeys(("white", "whiteid", "whitename", "whiteplayer", "whiteusername"), "White"),
    **dict.fromkeys(("black", "blackid", "blackname", "blackplayer", "blackusername"), "Black"),
    **dict.fromkeys(("whiteelo", "whiterating"), "WhiteElo"),
    **dict.fromkeys(("blackelo", "blackrating"), "BlackElo"),
    "result": "Result",
    "timecontrol": "TimeControl",
    "initialfen": "FEN",
    "rules": "Variant",
}
_CONTROLS_IN_MINUTES = ("incrementcode", "timeincrement")
_RESULT_BY_WINNER = {"white": "1-0", "black": "0-1", "draw": "1/2-1/2"}
_LICHESS_TERMINATIONS = {
    "aborted": "Abandoned",
    "noStart": "Abandoned",
    "cheat": "Rules infraction",
}

Row = dict[str, Any]


def as_pgn(name: str, chunks: Iterator[bytes]) -> Text:
    """Return a text as it is, unless its first line shows it to be CSV or JSON."""
    first = next(chunks, b"")
    head, chunks = decode_lines(first[:_HEAD_BYTES]).lstrip(), chain([first], chunks)
    if _JSON_START.match(head):
        rows = _json_rows(_lines(chunks, name), name)
    elif delimiter := _find_delimiter(head, name):
        rows = _csv_rows(_lines(chunks, name), delimiter, name)
    else:
        return name, chunks
    batches = iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    return f"{name} (as PGN)", (_write_pgn(_as_table(batch), name) for batch in batches)


def read_parquet_as_pgn(location: str) -> Iterator[bytes]:
    """Yield PGN for a local Parquet file, or for hf://datasets/OWNER/NAME[/PATTERN]."""
    try:
        for rows in _open_stream(location).with_format("arrow").iter(_ROWS_AT_ONCE):
            yield _write_pgn(rows, location)
    except ChessexpError:
        raise
    except Exception as error:  # datasets, the Hub's client and Arrow share no base class
        raise ChessexpError(
            f"Could not read {location} ({one_line(error)}). "
            "Check the name, the file and the network, then repeat the command to continue."
        ) from None


def _open_stream(location: str) -> Any:
    datasets = _import_datasets()
    if not location.startswith(HUB_PREFIX):
        files = glob.escape(location)
    elif location.endswith(".parquet"):
        files = location
    else:
        files = f"{location.rstrip('/')}/**/*.parquet"
    return datasets.load_dataset("parquet", data_files=files, split="train", streaming=True)


def _import_datasets() -> Any:
    """Import `datasets` without torch, which it would load merely because it is installed."""
    hide_torch = "torch" not in sys.modules and "USE_TORCH" not in os.environ
    if hide_torch:
        os.environ["USE_TORCH"] = "0"
    try:
        import datasets
    finally:
        if hide_torch:
            del os.environ["USE_TORCH"]
    return datasets


def _lines(chunks: Iterator[bytes], name: str) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (decode_lines(line) + "\n" for line in lines)
        if len(rest) > MAX_RECORD_BYTES:
            raise _oversize_error(name)
    yield decode_lines(rest)


def _oversize_error(name: str) -> ChessexpError:
    return ChessexpError(
        f"{name} has a line or a JSON value of over {MAX_RECORD_BYTES >> 20} MiB. "
        "Give one game a line, or PGN."
    )


def _find_delimiter(head: str, name: str) -> str | None:
    """Return the delimiter if the text begins with a table's header, and not with a title."""
    header, _, rows = head.partition("\n")
    delimiter = max(",;\t", key=header.count)
    if re.match(r"[\[{%]|1\.", header) or delimiter not in header:
        return None
    names_moves = any(column_key(column) in MOVE_COLUMNS for column in header.split(delimiter))
    has_row = delimiter in rows.partition("\n")[0] and not rows.startswith("[")
    is_table = TABLE_NAME.fullmatch(os.path.basename(name)) or (names_moves and has_row)
    return delimiter if is_table else None


def _csv_rows(lines: Iterator[str], delimiter: str, name: str) -> Iterator[Row]:
    filled = (line for line in lines if line != "\n")
    rows = csv.DictReader(filled, delimiter=delimiter, restkey="", strict=True)
    try:
        for row in rows:
            if isinstance(row.get(""), list) and any(row.pop("")):
                raise csv.Error("more cells than the header has")
            yield row
    except csv.Error as error:
        raise ChessexpError(
            f"{name} is not a whole table of games ({error}, near line {rows.reader.line_num}). "
            "Correct that row."
        ) from None


def _json_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Read one game a line, as Lichess exports them, or chess.com's list under "games"."""
    try:
        for line in filter(str.strip, lines):
            if not line.rstrip().endswith(("}", "]")):  # one value, over all the lines
                parts, size = [line], 0
                for part in lines:
                    parts.append(part)
                    if (size := size + len(part)) > MAX_RECORD_BYTES:
                        raise _oversize_error(name)
                line = "".join(parts)
            value = json.loads(line)
            for game in value if isinstance(value, list) else value.get("games", [value]):
                yield _lichess_row(game) if "players" in game and "pgn" not in game else game
    except ChessexpError:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ChessexpError(
            f"{name} is JSON, but not a whole export of games ({one_line(error)[:100]}). "
            "Download it again, or export the games as PGN."
        ) from None


def _lichess_row(game: Row) -> Row:
    """Return the tags and movetext that Lichess's own PGN export would have."""
    status, clock = game.get("status"), game.get("clock")
    is_drawn = status in ("draw", "stalemate", "outoftime", "timeout", "insufficientMaterialClaim")
    row = {
        "Site": game.get("id") and f"https://lichess.org/{game['id']}",
        "Result": _RESULT_BY_WINNER.get(game.get("winner", "draw" if is_drawn else ""), "*"),
        "Variant": game.get("variant"),
        "FEN": game.get("initialFen"),
        "TimeControl": f"{clock['initial']}+{clock['increment']}" if clock else "-",
        "Termination": _LICHESS_TERMINATIONS.get(str(status)),
    }
    if created := game.get("createdAt"):
        start = datetime.fromtimestamp(created / 1000, UTC)
        row |= {"UTCDate": f"{start:%Y.%m.%d}", "UTCTime": f"{start:%H:%M:%S}"}
    for side in ("White", "Black"):
        player = game["players"].get(side.lower(), {})
        user, level = player.get("user", {}), player.get("aiLevel")
        row[side] = f"lichess AI level {level}" if level else user.get("name")
        row |= {f"{side}Elo": player.get("rating"), f"{side}Title": user.get("title")}
    moves = game.get("moves", "").split()
    for ply, centiseconds in enumerate(game.get("clocks", [])[: len(moves)]):
        minutes, seconds = divmod(round(centiseconds / 100), 60)
        moves[ply] += f" {{[%clk {minutes // 60}:{minutes % 60:02}:{seconds:02}]}}"
    return row | {"movetext": " ".join(moves)}


def _as_table(rows: list[Row]) -> pa.Table:
    def text(value: Any) -> str | None:
        if not isinstance(value, str | int | float):
            return None
        return str(value).strip().encode(errors="replace").decode() or None

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({x: pa.array([text(row.get(x)) for row in rows], pa.string()) for x in names})


def _write_pgn(rows: pa.Table, name: str) -> bytes:
    """Write every column but the moves as a tag. A cell that is a whole game stands alone."""
    by_key = {column_key(column): column for column in rows.column_names}
    if not (moves_column := next((by_key[key] for key in MOVE_COLUMNS if key in by_key), None)):
        raise ChessexpError(
            f"{name} has no movetext column, only {', '.join(rows.column_names)[:200]}. Give one "
            "row a game, with a column named movetext, pgn or moves; a prepared set belongs in "
            "data.dir."
        )
    tags = _tag_columns(rows.drop_columns([moves_column]))
    lines = [] if "Event" in tags else [pa.repeat('[Event "?"]\n', len(rows))]
    for tag, column in tags.items():
        value = pc.replace_substring_regex(column, r'["\\]', r"\\\0")
        value = pc.replace_substring_regex(value, r"[\r\n]", " ")
        line = pc.binary_join_element_wise(f'[{tag} "', value, '"]\n', "")
        lines.append(line.fill_null('[Event "?"]\n' if tag == "Event" else ""))
    moves = rows[moves_column].cast(pa.string()).fill_null("*")
    # A star closes a game and leaves its result to the tag.
    endings = pc.match_substring_regex(pc.utf8_slice_codeunits(moves, -16), _ENDS_IN_RESULT)
    moves = pc.binary_join_element_wise(moves, pc.if_else(endings, "\n\n", " *\n\n"), "")
    games = pc.binary_join_element_wise(*lines, "\n", moves, "")
    return "".join(pc.if_else(pc.starts_with(moves, "["), moves, games).to_pylist()).encode()


def _tag_columns(rows: pa.Table) -> dict[str, Any]:
    """Return the columns as text, under PGN's names where data sets are known to use others."""
    tags: dict[str, Any] = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_nested(column.type):
            continue
        key, values = column_key(name), column.cast(pa.string())
        if key == "winner":
            results = [_RESULT_BY_WINNER.get(str(x).lower()) for x in values.to_pylist()]
            tag, values = "Result", pa.array(results, pa.string())
        elif key in _CONTROLS_IN_MINUTES:
            controls = [from_minutes(control) for control in values.to_pylist()]
            tag, values = "TimeControl", pa.array(controls, pa.string())
        else:
            tag = _TAG_COLUMNS.get(key, name)
        if tag.isidentifier() and (tag == name or tag not in {*rows.column_names, *tags}):
            tags[tag] = values
    return tags
