// The game belongs to this tab: it lives in sessionStorage and travels with every request. So a
// reload or a restart of the server keeps it, and no other tab can touch it.

import { Board } from "./board.js";
import * as panels from "./panels.js";

const { byId } = panels;
const STORAGE_KEY = "chessexp-game-1";
const REPLY_PAUSE_MS = 350; // lets the eye finish with one move before the next lands

const setup = byId("setup").querySelector("form");
const toggles = [byId("show-model"), byId("show-stockfish"), byId("show-tokens")];
const board = new Board(byId("board"), byId("promotion"), (move) => (move ? play(move) : update()));

let game = newGame({ start: null, moves: [] }, "white");
let shown = 0; // how many of the game's moves are on the board
let position = null; // what the server said about the position on the board
let requests = new AbortController();

function newGame({ start, moves }, human) {
  return {
    start,
    moves,
    human,
    rating: setup.rating.valueAsNumber || null,
    temperature: setup.temperature.valueAsNumber,
    seed: Math.floor(Math.random() * 2 ** 30),
  };
}

async function ask(endpoint, body, signal) {
  let response;
  try {
    response = await fetch(`api/${endpoint}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
  } catch {
    throw new Error("The server does not answer. Run `chessexp play` again; the game is kept.");
  }
  const answer = await response.json();
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Bring the page up to date, and drop whatever was being asked about an earlier position. */
async function update() {
  requests.abort();
  const { signal } = (requests = new AbortController());
  const checked = toggles.map((toggle) => toggle.checked);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ game, checked }));
  position = null;
  board.freeze();
  byId("page").ariaBusy = "true";
  panels.showError(null);
  try {
    position = await ask("position", { ...game, shown }, signal);
    showPosition();
    if (position.ending) showAdvice(null, null);
    else if (position.turn !== game.human && shown === game.moves.length) await reply(signal);
    else await advise(signal);
  } catch (error) {
    if (!signal.aborted) panels.showError(error.message);
  }
  if (!signal.aborted) byId("page").ariaBusy = "false";
}

function showPosition() {
  board.show(position, game.human);
  board.drawArrows([]);
  panels.showStatus(position, game.human, shown === game.moves.length);
  panels.showMoves(position.history, shown, goTo);
  panels.showTokens(byId("show-tokens").checked ? position.tokens : null);
  byId("take-back").disabled = lastHumanMove() < 0;
  byId("back").disabled = shown === 0;
  byId("forward").disabled = shown === game.moves.length;
}

function showAdvice(opinion, choice) {
  panels.showOpinion(opinion, position.turn);
  panels.showStockfish(choice, opinion);
  board.drawArrows(opinion?.candidates ?? [], choice?.move);
}

async function advise(signal) {
  const question = { ...game, shown };
  const opinion = byId("show-model").checked ? await ask("opinion", question, signal) : null;
  let choice = null;
  if (byId("show-stockfish").checked) {
    // The model's answer need not wait for Stockfish's.
    panels.showOpinion(opinion, position.turn);
    board.drawArrows(opinion?.candidates ?? []);
    choice = await ask("stockfish", question, signal).catch((error) => ({ error: error.message }));
    signal.throwIfAborted();
  }
  showAdvice(opinion, choice);
}

async function reply(signal) {
  const pause = new Promise((resolve) => setTimeout(resolve, REPLY_PAUSE_MS));
  const [{ move }] = await Promise.all([ask("reply", game, signal), pause]);
  signal.throwIfAborted();
  play(move);
}

/** Play from the position on the board; any moves that followed it are given up. */
function play(move) {
  setMoves([...game.moves.slice(0, shown), move]);
}

function setMoves(moves) {
  game.moves = moves;
  goTo(moves.length);
}

function goTo(count) {
  if (count < 0 || count > game.moves.length) return;
  shown = count;
  update();
}

function lastHumanMove() {
  return position?.history.findLastIndex(({ color }) => color === game.human) ?? -1;
}

function restore() {
  const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  if (!saved) return;
  game = saved.game;
  shown = game.moves.length;
  toggles.forEach((toggle, index) => (toggle.checked = saved.checked[index]));
}

byId("take-back").onclick = () => {
  if (lastHumanMove() >= 0) setMoves(game.moves.slice(0, lastHumanMove()));
};

byId("swap").onclick = () => {
  game.human = game.human === "white" ? "black" : "white";
  update();
};

byId("download").onclick = async () => {
  try {
    const { pgn, filename } = await ask("pgn", game);
    const href = URL.createObjectURL(new Blob([pgn], { type: "application/x-chess-pgn" }));
    Object.assign(document.createElement("a"), { href, download: filename }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    panels.showError(error.message);
  }
};

byId("typed").onsubmit = async (event) => {
  event.preventDefault();
  const field = event.target.move;
  if (position?.turn !== game.human || position.ending || !field.value.trim()) return;
  const { signal } = requests;
  try {
    const { move } = await ask("typed", { ...game, shown, text: field.value }, signal);
    field.value = "";
    play(move);
  } catch (error) {
    if (!signal.aborted) panels.showError(error.message);
  }
};

setup.onsubmit = async (event) => {
  event.preventDefault();
  try {
    const pasted = await ask("paste", { text: setup.text.value });
    game = newGame(pasted, setup.human.value === "turn" ? pasted.turn : setup.human.value);
    setup.text.value = "";
    byId("setup").close();
    goTo(game.moves.length);
  } catch (error) {
    Object.assign(byId("setup-error"), { hidden: false, textContent: error.message });
  }
};

byId("new-game").onclick = () => {
  byId("setup-error").hidden = true;
  byId("setup").showModal();
};
byId("cancel").onclick = () => byId("setup").close();
byId("retry").onclick = update;
byId("back").onclick = () => goTo(shown - 1);
byId("forward").onclick = () => goTo(shown + 1);
for (const toggle of toggles) toggle.onchange = update;

addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && !event.target.closest("form input, dialog")) goTo(shown + step);
});

restore();
update();
