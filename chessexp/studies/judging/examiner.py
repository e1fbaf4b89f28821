"""Judging every finished run alike. Each stage is stored as it ends, so a restart skips it."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.config.stored import read_versioned
from chessexp.datamodules.loading.prepared_games import read_prepared_games
from chessexp.datamodules.preparing.games import Game
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.caches import user_cache
from chessexp.evaluation.collapse import STANDINGS, choose_probes, measure_collapse
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.matches.playing import play_match
from chessexp.evaluation.move_matching import match_moves
from chessexp.evaluation.openings.books import GameBook
from chessexp.evaluation.openings.ranks import rank_openings
from chessexp.files import write_json
from chessexp.players.base import Player
from chessexp.players.loading import load_player
from chessexp.studies.judging.judge_settings import judge_settings
from chessexp.studies.judging.judgements import (
    SETTINGS_FILE,
    Judgement,
    Tallies,
    model_digest,
    read_judgement,
    write_judgement,
)
from chessexp.studies.study_runs import Run, Study
from chessexp.training.run_folder import SUMMARY_FILE

PASSING_KEYS = ("stages", "device")  # they choose the work and its place, not a result


class _Result(NamedTuple):
    summary: dict[str, Any]
    tallies: Tallies
    engine: str | None = None


def check_judging(judge: Mapping[str, Any]) -> None:
    """Raise now what judging would raise later: a bad setting, a missing file or engine."""
    settings = judge_settings(judge)
    stages = set(settings["stages"])
    if settings["games"] and stages & {"move_matching", "collapse"}:
        list(load_games(settings["games"], max_games=1))
    if settings["book"] and "openings" in stages:
        list(load_games(settings["book"], max_games=1, split="train"))
    if "match" in stages:
        load_player(settings["opponent"]).close()
    if "collapse" in stages:
        Analyst(settings["collapse_nodes"]).close()


def judge_study(study: Study, changes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Judge each run by its latest settings and `changes`. Return `judged` or `error` for each."""
    wanted = [judge_settings(_latest_settings(run) | dict(changes)) for run in study.runs]
    for index, settings in enumerate(wanted):
        if settings not in wanted[:index]:
            check_judging(settings)
    outcomes = []
    for run, settings in zip(study.runs, wanted, strict=True):
        outcome: dict[str, Any] = {"name": run.name, "judged": [], "error": None}
        try:
            outcome["judged"] = judge_run(run.folder, settings)
        except ChessexpError as error:
            outcome["error"] = str(error)
        outcomes.append(outcome)
    return outcomes


def _latest_settings(run: Run) -> dict[str, Any]:
    settings = dict(run.config.get("judge") or {})
    if not settings.get("stages"):  # it was trained to be judged later, which is now
        settings.pop("stages", None)
    return settings | (read_versioned(run.folder / SETTINGS_FILE) or {}).get("judge", {})


def judge_run(run_folder: Path, judge: Mapping[str, Any]) -> list[str]:
    """Run the stages whose stored result is missing or out of date, and return their names.

    A stage that fails does not stop the others; its error is raised at the end.
    """
    settings = judge_settings(judge)
    judged, failures = [], []
    with _Examiner(Path(run_folder), settings) as examiner:
        # Remembered, so that a bare `chessexp judge` never replaces results with smaller ones.
        remembered = {key: value for key, value in settings.items() if key not in PASSING_KEYS}
        write_json(examiner.folder / SETTINGS_FILE, {"format_version": 1, "judge": remembered})
        for stage in settings["stages"]:
            try:
                if examiner.bring_up_to_date(stage):
                    judged.append(stage)
            except ChessexpError as error:
                failures.append(f"{stage}: {error}")
    if failures:
        raise ChessexpError(f"Judging {run_folder} failed at {' Also at '.join(failures)}")
    return judged


class _Examiner(ExitStack):
    """One run's stages. The model and the games are loaded only if a stage needs them."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        super().__init__()
        summary, self.model = read_versioned(folder / SUMMARY_FILE), model_digest(folder)
        if summary is None or self.model is None:
            raise ChessexpError(f"{folder} holds no finished run. Finish its training first.")
        self.folder, self.settings, self.summary = folder, settings, summary
        self.unreadable: Counter[str] = Counter()
        self.progress = sys.stderr.isatty()

    def bring_up_to_date(self, stage: str) -> bool:
        asked = (self.model, self.settings["play_for"], self.exam(stage))
        stored = read_judgement(self.folder, stage)
        if stored and (stored.model, stored.play_for, stored.exam) == asked:
            return False
        print(f"judging {self.folder.name}: {stage}", file=sys.stderr)
        result: _Result = getattr(self, stage)()
        judgement = Judgement(*asked, result.engine, result.summary, result.tallies)
        write_judgement(self.folder, stage, judgement)
        return True

    def exam(self, stage: str) -> dict[str, Any]:
        """Return what decides the stage's questions. Games count by content, not by path."""
        keys = {
            "move_matching": ["skip_plies"],
            "openings": ["opening_lines"],
            "match": ["opponent", "match_games", "seed"],
            "collapse": ["collapse_positions", "collapse_nodes", "seed"],
        }
        exam = {key: self.settings[key] for key in keys[stage]}
        if stage in ("move_matching", "collapse"):
            exam["games"] = _digest(self.games)
        elif stage == "openings":
            exam["book"] = self.settings["book"] and _digest(self.book_games())
        elif (rival := Path(exam["opponent"]).expanduser()).is_dir():
            exam["opponent_model"] = model_digest(rival)
        return exam

    @cached_property
    def player(self) -> Player:
        options = {key: self.settings[key] for key in ("seed", "play_for", "device")}
        return self.enter_context(load_player(self.folder, **options))

    @cached_property
    def games(self) -> list[Game]:
        most = self.settings["max_games"]
        if self.settings["games"]:
            return list(load_games(self.settings["games"], max_games=most, skipped=self.unreadable))
        folders = [Path(folder) for folder in self.summary["data_dirs"]]
        if all(folder.is_dir() for folder in folders):
            tests = chain.from_iterable(read_prepared_games(folder, "test") for folder in folders)
            if games := list(islice(tests, most)):
                return games
        raise ChessexpError(
            f"There are no test games in {', '.join(map(str, folders))}. "
            "Name a PGN file or a prepared folder with judge.games."
        )

    def book_games(self) -> Iterable[Game]:
        source, most = self.settings["book"], self.settings["book_games"]
        return load_games(source, max_games=most, split="train")

    def move_matching(self) -> _Result:
        skip = self.settings["skip_plies"]
        result = match_moves(self.player, self.games, skip_plies=skip, progress=self.progress)
        tallies = {name: _by_game(result.per_game(), name) for name in ("top1", "top3", "log_loss")}
        for name, outcome in (("top1_winner", "won"), ("top1_loser", "lost")):
            tallies[name] = _by_game(result.per_game(outcome), "top1")
        return _Result(result.to_json() | {"skipped": dict(self.unreadable)}, tallies)

    def openings(self) -> _Result:
        book = GameBook(self.book_games()) if self.settings["book"] else None
        result = rank_openings(self.player, book, lines=self.settings["opening_lines"])
        # Both colours of an opening run through the same book moves, so they count as one game.
        ranks = ((line.opening, sum(line.ranks), len(line.ranks)) for line in result.lines)
        hits = ((fen, hit, 1) for fen, hit in result.fixed_positions.items())
        return _Result(result.to_json(), {"opening_rank": _tally(ranks), "book_top1": _tally(hits)})

    def match(self) -> _Result:
        seed, games = self.settings["seed"], self.settings["match_games"]
        pgn = self.folder / "games" / "judged-match.pgn"
        with load_player(self.settings["opponent"], seed=seed) as opponent:
            result = play_match(
                self.player, opponent, games, seed=seed, pgn=pgn, progress=self.progress
            )
        points = _tally((game["opening"], game["points"], 1) for game in result.per_game())
        return _Result(result.to_json(), {"match_score": points}, result.opponent.get("engine"))

    def collapse(self) -> _Result:
        with Analyst(self.settings["collapse_nodes"], cache=user_cache("analysis")) as analyst:
            probes = choose_probes(
                self.games,
                analyst,
                per_standing=self.settings["collapse_positions"],
                seed=self.settings["seed"],
                max_games=None,
                progress=self.progress,
            )
            result = measure_collapse(self.player, probes, analyst, progress=self.progress)
        tallies = {
            f"{name}_{standing}": _by_game(result.per_game(standing), f"player_{measure}")
            for name, measure in (("loss", "centipawns"), ("material", "material"))
            for standing in STANDINGS
        }
        return _Result(result.to_json(), tallies, analyst.version)


def _by_game(rows: Iterable[Mapping[str, Any]], name: str) -> dict[str, list[float]]:
    return _tally((str(row["game_id"]), row[name], row["positions"]) for row in rows)


def _tally(entries: Iterable[tuple[str, float, int]]) -> dict[str, list[float]]:
    tallies: dict[str, list[float]] = {}
    for game, total, count in entries:
        if count:
            before = tallies.get(game, [0, 0])
            tallies[game] = [before[0] + float(total), before[1] + count]
    return tallies


def _digest(games: Iterable[Game]) -> str:
    digest = hashlib.sha256()
    for game in games:
        digest.update(f"{game.game_id} {game.white_elo} {game.black_elo} {game.result}\n".encode())
    return digest.hexdigest()[:16]
