from collections import Counter

import chess
import pytest

from chessexp import load
from chessexp.errors import ChessexpError
from chessexp.models.model_file import save_model
from chessexp.players.strength import Level
from tests.models.model_support import SETTINGS, scrambled

D4, E4 = map(chess.Move.from_uci, ("d2d4", "e2e4"))
REPERTOIRE = {chess.Board().epd(): {"d2d4": 60, "e2e4": 40}}
PERSON = {"name": "Ann", "rating": 1234, "repertoire": REPERTOIRE}


def saved(folder, person):
    save_model(
        folder / "model.safetensors", scrambled("squares"), SETTINGS["squares"], person=person
    )
    return folder


def test_it_opens_as_often_as_the_person_did(tmp_path):
    player, board = load(saved(tmp_path, PERSON)), chess.Board()
    policy = player.policy(board)
    assert policy.keys() == set(board.legal_moves)
    assert sum(policy.values()) == pytest.approx(1)
    assert (policy[D4], policy[E4]) == pytest.approx((0.6, 0.4), abs=0.02)
    played = Counter(player.choose(board, policy) for _ in range(1000))
    assert played.keys() == {D4, E4}
    assert played[D4] == pytest.approx(600, abs=50)
    assert player.choose(board, {move: p for move, p in policy.items() if move != D4}) == E4


def test_elsewhere_it_is_the_network_at_the_persons_rating(tmp_path):
    personal, plain = saved(tmp_path / "a", PERSON), saved(tmp_path / "b", None)
    board = chess.Board()
    board.push(E4)
    player = load(personal).with_settings(rating=None)  # as a UCI host's default does
    assert player.describe()["rating"] == 1234
    assert (
        player.policy(board) == load(plain, rating=1234).policy(board) != load(plain).policy(board)
    )
    assert load(f"{personal}@rating=2000").policy(board) == load(plain, rating=2000).policy(board)
    told = [(2000, None)]  # the person's rating only fills the gap
    assert player.policies([board], told) == load(plain).policies([board], [(2000, 1234)])


def test_it_is_the_person_again_after_playing_at_an_elo(tmp_path):
    player, board = load(saved(tmp_path, PERSON)), chess.Board()
    at_a_level = player.at_level(Level(1500, 1.0, 1))
    assert at_a_level.policy(board) != player.policy(board)
    assert at_a_level.with_settings(rating=None).policy(board) == player.policy(board)


@pytest.mark.parametrize(
    "fault", [{"rating": "high"}, {"repertoire": []}, {"repertoire": {"x": {"e2e4": -1}}}]
)
def test_a_damaged_person_is_refused(tmp_path, fault):
    with pytest.raises(ChessexpError, match=r"The person in .* is damaged"):
        load(saved(tmp_path, PERSON | fault))
