"""What UCI hosts send, line by line, to an engine in this process."""

import random
import re
import threading

import chess
import chess.engine
import pytest

from chessexp.errors import ChessexpError
from chessexp.players.baselines import MinimaxPlayer
from chessexp.players.loading import load_player
from chessexp.players.network import NetworkPlayer
from chessexp.serving.uci import engine as uci_engine
from chessexp.serving.uci.messages import Go
from tests.serving.serving_support import PATIENCE, Host, save_untrained_model

WHITE_OPENINGS = {move.uci() for move in chess.Board().legal_moves}
ONE_REPLY = "position fen 7k/8/8/8/8/8/6q1/7K w - - 0 1"  # only h1g2 is legal


@pytest.fixture
def start():
    hosts = []

    def start_engine(spec):
        hosts.append(Host(spec))
        return hosts[-1]

    yield start_engine
    for host in hosts:
        host.close()


@pytest.fixture
def host(start, model_path):
    return start(model_path)


@pytest.fixture(scope="module")
def player(model_path):
    return load_player(model_path)


@pytest.fixture
def search_gate(monkeypatch):
    """Makes minimax wait until the gate is set, and then push the h-pawn."""
    gate = threading.Event()

    def moves(self, boards, ratings=None, clocks=None):
        gate.wait(PATIENCE)
        return [board.parse_san("h4") for board in boards]

    monkeypatch.setattr(MinimaxPlayer, "moves", moves)
    yield gate
    gate.set()


def after(moves, fen=chess.STARTING_FEN):
    board = chess.Board(fen)
    for move in moves.split():
        board.push_uci(move)
    return board


def best_moves(lines):
    return [line.split()[1] for line in lines if line.startswith("bestmove")]


def variations(lines):
    return [line.split()[-1] for line in lines if " pv " in line]


def test_the_model_is_loaded_and_warmed_between_uciok_and_readyok(start, model_path, monkeypatch):
    passes = []
    monkeypatch.setattr(NetworkPlayer, "policies", lambda *_, **__: passes.append(1) or [{}])
    host = start(model_path)
    host.send("uci")
    assert host.read_until("uciok")[0].startswith("id name chessexp")
    assert not passes
    assert host.output_of() == []
    assert passes


def test_option_names_ignore_case_and_values_may_hold_spaces(start, model_path, player):
    host = start("random")
    settings = ["setoption name move  OVERHEAD value 100", "setoption name SyzygyPath value a b"]
    assert host.output_of(*settings, f'setoption name model value "{model_path}"') == []
    assert host.best_move("go") == player.move(chess.Board()).uci()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("setoption name UCI_Chess960 value false", "UCI_Chess960"),
        ("setoption name Clear Hash", "Clear Hash"),
        ("setoption name MultiPV value many", "MultiPV"),
        ("setoption name MultiPV value 0", "from 1 to 256"),
        ("setoption name MultiPV", "MultiPV"),
        ("setoption name Temperature value nan", "Temperature"),
        ("setoption name Temperature value -1", "Temperature"),
        ("setoption name Rating value 99999", "Rating"),
        ("setoption name UCI_ShowWDL value perhaps", "true or false"),
        ("setoption", "no name"),
    ],
)
def test_a_bad_option_is_explained_and_changes_nothing(host, player, line, named):
    [said] = host.output_of(line)
    assert said.startswith("info string ")
    assert named in said
    assert variations(host.output_of("go")) == [player.move(chess.Board()).uci()]


def test_a_model_that_does_not_load_is_never_replaced_by_the_last_one(host, tmp_path):
    assert host.best_move("go") in WHITE_OPENINGS
    (tmp_path / "cut.safetensors").write_bytes(b"short")
    said = host.output_of(f"setoption name Model value {tmp_path / 'cut.safetensors'}", "go")
    assert "cut.safetensors is damaged" in said[0]
    assert best_moves(said) == ["(none)"]
    assert host.best_move("setoption name Model value <empty>", "go") in WHITE_OPENINGS


def test_a_mistyped_player_is_refused_before_the_protocol_starts():
    with pytest.raises(ChessexpError, match="pretrianed"):
        Host("pretrianed")


def test_a_seed_fixes_the_sampled_moves_and_minus_one_does_not(host):
    def sample(seed):
        return best_moves(host.output_of(f"setoption name Seed value {seed}", *["go"] * 12))

    assert len(set(sample(1))) == 1  # nothing is sampled at temperature 0
    host.send("setoption name Temperature value 10")
    assert sample(1) == sample(1) != sample(2)
    assert sample(-1) != sample(-1)


def test_the_rating_reaches_the_model(host, model_path):
    said = {}
    for rating in (800, 2800, 0):
        said[rating] = host.output_of(f"setoption name Rating value {rating}", "go")[0]
        policy = load_player(model_path, rating=rating or None).policy(chess.Board())
        assert said[rating].endswith(f" {max(policy.values()):.1%}")
    assert said[800] != said[2800]


def test_each_position_replaces_the_last(host, player):
    lines = ["ucinewgame", "position startpos", "position startpos moves e2e4", "isready", "go"]
    assert host.best_move(*lines) == host.best_move("go") == player.move(after("e2e4")).uci()
    assert host.best_move(ONE_REPLY, "go") == "h1g2"
    assert host.best_move("position fen 7k/8/8/8/8/8/q7/7K b - - 0 1 moves a2g2", "go") == "h1g2"
    assert host.best_move("ucinewgame", "go") in WHITE_OPENINGS


@pytest.mark.parametrize(
    "limits",
    [
        "",
        "wtime 60000 btime 60000",
        "movestogo 40 binc 1000 btime 60000 winc 1000 wtime 60000",
        "movetime 10000",
        "depth 3",
        "nodes 1",
        "wtime -50 btime 0",
        "wtime soon btime",
    ],
)
def test_a_network_gives_its_own_move_under_any_limits(host, player, limits):
    assert best_moves(host.output_of(f"go {limits}")) == [player.move(chess.Board()).uci()]


@pytest.mark.parametrize(
    ("words", "mover", "allowed"),
    [
        ("wtime 60000 btime 1000", chess.WHITE, 5990),
        ("wtime 60000 btime 1000", chess.BLACK, 90),
        ("winc 5000 wtime 1000", chess.WHITE, 490),
        ("movetime 200 wtime 60000", chess.WHITE, 190),
        ("wtime -50 btime 0", chess.WHITE, 0),
        ("depth 3 wtime 5", chess.BLACK, None),
    ],
)
def test_the_time_for_a_move_comes_from_the_movers_clock(words, mover, allowed):
    assert Go(words.split()).milliseconds(mover, overhead=10) == allowed


@pytest.mark.parametrize("clock", ["wtime -50 btime 60000", "wtime 0", "movetime 50"])
def test_a_search_that_outlasts_the_clock_is_replaced_and_says_so(start, search_gate, clock):
    host = start("minimax:2")
    host.send("position startpos moves e2e4 d7d5", f"go {clock}")
    said = host.read_until("bestmove")
    assert "did not answer in time" in said[0]
    assert best_moves(said) == ["e4d5"]
    search_gate.set()
    assert host.best_move("position startpos", "go wtime 600000") == "h2h4"
    assert host.close() == []  # the late answer is dropped


def test_a_running_search_does_not_block_isready_stop_or_quit(start, search_gate, monkeypatch):
    monkeypatch.setattr(uci_engine, "STOP_GRACE_SECONDS", 0.01)
    host = start("minimax:2")
    assert host.output_of("go") == []
    assert host.best_move("stop") in WHITE_OPENINGS
    host.send("go infinite", "quit")
    assert len(best_moves(host.close())) == 1


def test_an_infinite_search_holds_bestmove_until_stop(host):
    assert host.output_of("stop") == []
    said = host.output_of("go infinite", "ponderhit")
    assert len(variations(said)) == 1
    assert best_moves(said) == []
    assert host.output_of("stop", "stop") == [f"bestmove {variations(said)[0]}"]


@pytest.mark.parametrize("release", ["ponderhit", "stop"])
def test_pondering_holds_bestmove_and_never_names_a_ponder_move(host, release):
    assert best_moves(host.output_of("go ponder wtime 0 btime 0")) == []
    [line] = host.output_of(release)
    assert re.fullmatch(r"bestmove \w{4}", line)


def test_multipv_gives_the_likeliest_moves_in_order(host, player):
    said = host.output_of("setoption name MultiPV value 3", "go")
    policy = player.policy(chess.Board())
    assert variations(said) == [str(m) for m in sorted(policy, key=policy.get, reverse=True)[:3]]
    for rank, line in enumerate(said[1:4], start=1):
        assert re.fullmatch(rf"info depth 1 multipv {rank} score cp -?\d+ nodes .* pv \w+", line)
    assert best_moves(said) == variations(said)[:1]
    assert variations(host.output_of(ONE_REPLY, "go")) == ["h1g2"]


@pytest.mark.parametrize("spec", ["random", "minimax:1"])
def test_other_players_also_fill_every_multipv_line(start, spec):
    host = start(spec)
    host.send("setoption name MultiPV value 3", "go")
    said = host.read_until("bestmove")
    assert len(set(variations(said))) == 3
    assert best_moves(said) == variations(said)[:1]


def test_the_score_is_the_movers_chance_by_the_models_own_head(host, player):
    said = host.output_of("setoption name UCI_ShowWDL value true", "go searchmoves e2e4")
    centipawns, *wdl = map(int, re.search(r"cp (\S+) wdl (\d+) (\d+) (\d+)", said[1]).groups())
    [[black_loses, draw, black_wins]] = player.head_outcomes([after("e2e4")])
    assert abs(black_loses - black_wins) > 0.05  # or a wrong sign would pass
    assert wdl == pytest.approx([1000 * black_loses, 1000 * draw, 1000 * black_wins], abs=1)
    assert sum(wdl) == 1000
    expected = chess.engine.Cp(centipawns).wdl(model="lichess").expectation()
    assert expected == pytest.approx(black_loses + draw / 2, abs=0.002)


@pytest.mark.parametrize(
    ("fen", "move", "score"),
    [
        ("4k3/8/8/8/8/8/P7/r3K3 w - - 0 1", "e1e2", "cp -400"),
        ("r3k3/8/8/8/8/8/P7/4K3 b - - 0 1", "a8a2", "cp 500"),
        ("7k/8/6K1/8/8/8/8/5Q2 w - - 0 1", "f1f8", "mate 1"),
        ("7k/8/6K1/8/8/8/8/5Q2 w - - 0 1", "f1f7", "cp 0"),
    ],
)
def test_without_a_head_the_score_is_the_movers_material(start, tmp_path, fen, move, score):
    host = start(save_untrained_model(tmp_path / "m.safetensors", outcome_weight=0))
    assert f" score {score} " in host.output_of(f"position fen {fen}", f"go searchmoves {move}")[1]


@pytest.mark.parametrize("spec", ["model", "random", "minimax:2"])
def test_searchmoves_limits_the_choice(start, model_path, spec):
    host = start(model_path if spec == "model" else spec)
    host.send("setoption name MultiPV value 5", "go searchmoves a2a3 e2e5 h2h3 wtime 600000")
    said = host.read_until("bestmove")
    assert sorted(variations(said)) == ["a2a3", "h2h3"]
    assert best_moves(said) == variations(said)[:1]


def test_promotions_and_castling_are_spelt_as_uci_wants(host):
    host.send("setoption name MultiPV value 256")
    said = host.output_of("position fen 8/8/8/8/8/2k5/p7/4K3 b - - 0 1", "go")
    assert {"a2a1q", "a2a1r", "a2a1b", "a2a1n"} < set(variations(said))
    host.send("position fen r3k3/8/8/8/8/8/8/4K2R w Kq - 0 1")
    assert host.best_move("go searchmoves e1g1") == "e1g1"
    said = host.output_of("position fen r3k3/8/8/8/8/8/8/4K2R w Kq - 0 1 moves e1g1", "go")
    assert "e8c8" in variations(said)
    assert "e8a8" not in variations(said)


@pytest.mark.parametrize(
    ("fen", "score"),
    [("7k/6Q1/6K1/8/8/8/8/8 b - - 0 1", "mate 0"), ("7k/5Q2/6K1/8/8/8/8/8 b - - 0 1", "cp 0")],
)
def test_a_finished_game_has_no_move_and_the_engine_lives_on(host, fen, score):
    said = host.output_of(f"position fen {fen}", "go")
    assert said == [f"info depth 0 score {score}", "bestmove (none)"]
    assert host.best_move(ONE_REPLY, "go") == "h1g2"


@pytest.mark.parametrize(
    ("fen", "moves"),
    [
        pytest.param("4k3/8/8/8/8/8/8/R3K3 w - - 120 90", "", id="past-fifty-moves"),
        pytest.param(chess.STARTING_FEN, "g1f3 g8f6 f3g1 f6g8 " * 300, id="repeated-300-times"),
        pytest.param(chess.STARTING_FEN, "e2e4 0000", id="a-pass"),
    ],
)
def test_the_host_may_play_on_past_a_draw_by_rule(host, fen, moves):
    move = host.best_move(f"position fen {fen} moves {moves}", "go")
    assert chess.Move.from_uci(move) in after(moves, fen).legal_moves


def test_the_history_keeps_a_model_that_is_ahead_from_repeating(host, monkeypatch):
    def loves_a1a2(self, boards, ratings=None, clocks=None):
        return [{m: 0.5 if m.uci() == "a1a2" else 0.03 for m in b.legal_moves} for b in boards]

    monkeypatch.setattr(NetworkPlayer, "policies", loves_a1a2)
    position = "position fen 4k3/8/8/8/8/8/8/R3K3 w - - 0 1"
    assert host.best_move(position, "go") == "a1a2"
    assert host.best_move(f"{position} moves a1a2 e8d8 a2a1 d8e8", "go") != "a1a2"


def test_the_model_sees_the_last_moves(host):
    with_history = host.output_of("position startpos moves e2e4 e7e5", "go")
    without = host.output_of(f"position fen {after('e2e4 e7e5').fen()}", "go")
    assert with_history[0] != without[0]


def test_unknown_words_and_odd_spacing_are_ignored(host):
    lines = ["", "\r", "xyzzy", "debug on", "joho\t" + ONE_REPLY.replace(" ", " \t") + "\r"]
    assert host.output_of(*lines) == []
    assert host.best_move("\tgo  fast\r") == "h1g2"


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ("startpos moves e2e4 e2e4", "'e2e4' is illegal"),
        ("startpos moves Nf3", "'Nf3' is illegal"),
        ("startpos e2e4", "then `moves`"),
        ("fen 7k/8/8/8/8/8/6q1/7K w - - 0 1 moves 0000", "'0000' is illegal"),
        ("", "startpos"),
        ("fen", "incomplete"),
        ("fen 4k3/8/8/8/8/8/8/R3K3 w", "incomplete"),
        ("fen 4k3/8/8/8/8/8/8/R3K4 w - - 0 1", "Cannot read the FEN"),
        ("fen bqnb1rkr/pppppppp/8/8/8/8/PPPPPPPP/BQNB1RKR w HFhf - 0 1", "Chess960"),
        ("fen 8/8/8/8/8/8/8/R3K3 w - - 0 1", "king is missing"),
        ("fen 4k3/8/8/8/8/8/8/4RK2 w - - 0 1", "in check"),
        ("fen P3k3/8/8/8/8/8/8/4K3 w - - 0 1", "pawn"),
    ],
)
def test_a_bad_position_is_named_and_the_last_one_is_not_played(host, position, cause):
    explanation, answer = host.output_of("position startpos", f"position {position}", "go")
    assert explanation.startswith("info string ")
    assert cause in explanation
    assert answer == "bestmove (none)"


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (
            "r3k3/8/8/3P4/8/8/8/4K2R b Kq - moves a8a7",
            "r3k3/8/8/3P4/8/8/8/4K2R b Kq - 0 1 moves a8a7",
        ),
        ('"r3k3/8/8/3P4/8/8/8/4K2R  w Kq - 0 0"', "r3k3/8/8/3P4/8/8/8/4K2R w Kq - 0 1"),
        ("r3k3/8/8/3P4/8/8/8/4K2R w KQkq - 0", "r3k3/8/8/3P4/8/8/8/4K2R w Kq - 0 1"),
        ("r3k3/8/8/3P4/8/8/8/4K2R w Kq e6 0 1", "r3k3/8/8/3P4/8/8/8/4K2R w Kq - 0 1"),
        ("r3k3/8/8/3P4/8/8/8/4K2R w Ha - 0 1", "r3k3/8/8/3P4/8/8/8/4K2R w Kq - 0 1"),
        ("r3k3/8/8/3P4/8/8/8/4K2R w qK – bm d6;", "r3k3/8/8/3P4/8/8/8/4K2R w Kq - 0 1"),
    ],
)
def test_a_fen_as_typed_gets_the_answer_of_the_clean_one(host, typed, clean):
    host.send("setoption name MultiPV value 256")
    answer = host.output_of(f"position fen {typed}", "go")[0]
    assert answer.startswith("info string probabilities")
    assert answer == host.output_of(f"position fen {clean}", "go")[0]


@pytest.mark.parametrize("spec", ["model", "minimax:1"])
def test_any_order_of_commands_gets_one_bestmove_for_each_go(start, model_path, spec):
    commands = [
        *("go", "go infinite", "go ponder wtime 900", "go wtime 0", "go searchmoves a2a3"),
        *("stop", "ponderhit", "isready", "ucinewgame", "setoption name MultiPV value 2"),
        *("position startpos", "position fen x", "position fen 7k/6Q1/6K1/8/8/8/8/8 b - -"),
    ]
    lines = random.Random(0).choices(commands, k=300)
    host = start(model_path if spec == "model" else spec)
    host.send(*lines)
    said = host.close()
    assert len(best_moves(said)) == sum(line.startswith("go") for line in lines)
    assert said.count("readyok") == lines.count("isready")
    assert set(best_moves(said)) <= WHITE_OPENINGS | {"(none)"}
