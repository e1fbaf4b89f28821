// Keeping the page up to date. The game belongs to this tab: it lives in sessionStorage and travels
// with every request. So a reload or a restart of the server keeps it, and no other tab can touch it.

import { ask } from "./api.js";
import { Board } from "./board.js";
import { byId } from "./dom.js";
import { Game } from "./game.js";
import { markMoves, showMoves } from "./move-list.js";
import { showOpinion, showStockfish, showTokens } from "./opinions.js";
import { showPlayers } from "./players.js";
import { showGraph } from "./review/graph.js";
import { showLessons } from "./review/lessons.js";
import { showPlayed } from "./review/played.js";
import { Review } from "./review/review.js";
import { opponent, settings } from "./settings.js";
import { showActions, showError, showStatus } from "./status.js";

const STORAGE_KEY = "chessexp-game-1";
const REPLY_PAUSE_MS = 350; // lets the eye finish with one move before the next lands

export const toggles = [byId("show-model"), byId("show-stockfish"), byId("show-tokens")];
const board = new Board(byId("board"), byId("promotion"), (move) => (move ? play(move) : update()));

export let game;
export let position = null; // what the server said about the position on the board
export let requests = new AbortController();
let review = null;
let advice = {}; // the model's opinion and Stockfish's choice, for the position on the board

export function openGame(opened) {
  game = opened;
  review?.stop();
  review = game.record && new Review(game, showReview, showError);
  update();
}

export function openStoredGame() {
  const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  if (stored) toggles.forEach((toggle, index) => (toggle.checked = stored.checked[index]));
  // A game stored with no `lines` has its moves, its side and the model's settings at the top.
  const { start = null, moves = [], human = "white", ...model } = stored?.game ?? opponent();
  if (stored?.game.lines) openGame(new Game(stored.game));
  else openGame(Game.begin({ start, moves, human, orientation: human, opponent: model }));
}

export function play(move) {
  game.play(move);
  update();
}

export function goTo(shown, line) {
  game.goTo(shown, line);
  update();
}

/** Bring the page up to date, and drop whatever was being asked about an earlier position. */
export async function update() {
  requests.abort();
  const { signal } = (requests = new AbortController());
  const checked = toggles.map((toggle) => toggle.checked);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ game, checked }));
  [position, advice] = [null, {}];
  board.freeze();
  byId("page").ariaBusy = "true";
  showError(null);
  try {
    position = await ask("position", game.question(), signal);
    Object.assign(game.line, { history: position.history, result: position.result });
    showPosition();
    review?.resume();
    const { human } = game.line;
    if (position.ending) showAdvice({ opinion: null, choice: null });
    else if (human && position.turn !== human && game.isAtEnd) await reply(signal);
    else await advise(signal);
  } catch (error) {
    if (!signal.aborted) showError(error.message);
  }
  if (!signal.aborted) byId("page").ariaBusy = "false";
}

function showPosition() {
  byId("page").classList.toggle("reviewing", Boolean(review));
  board.show(position, game.orientation, game.line.human);
  showPlayers(game);
  showStatus(game, position);
  showActions(game, position);
  showMoves(game, goTo);
  showTokens(byId("show-tokens").checked ? position.tokens : null);
  showReview();
}

export function showReview() {
  if (!position) return; // the next position will bring it
  byId("overview").hidden = !review;
  showPlayed(game, review, tryInstead);
  markMoves(review?.moves ?? []);
  if (review) {
    showGraph(game, review, visit);
    showLessons(game, review, visit);
  }
  drawOnBoard();
}

/** Go to a move of the game from a panel that may be far below the board. */
function visit(ply) {
  goTo(ply, 0);
  byId("top-player").scrollIntoView({ block: "nearest" });
}

function tryInstead(move) {
  game.goTo(game.shown - 1);
  play(move);
}

function drawOnBoard() {
  const played = game.isOnMain && !game.line.human ? review?.moves[game.shown - 1] : null;
  const mistake = played?.verdict?.judgement ? played : null;
  // Arrows for the next move would be taken for answers to the mistake.
  board.drawArrows(mistake ? [] : (advice.opinion?.candidates ?? []), advice.choice?.move, mistake);
}

function showAdvice(news) {
  Object.assign(advice, news);
  showOpinion(advice.opinion, position.turn, game.line.human ? null : game.record);
  if ("choice" in news) showStockfish(advice.choice, advice.opinion);
  drawOnBoard();
}

async function advise(signal) {
  const question = game.question();
  // The model's answer need not wait for Stockfish's.
  showAdvice({
    opinion: byId("show-model").checked ? await ask("opinion", question, signal) : null,
  });
  let choice = null;
  if (byId("show-stockfish").checked) {
    choice = await ask("stockfish", question, signal).catch((error) => ({ error: error.message }));
    signal.throwIfAborted();
  }
  showAdvice({ choice });
}

async function reply(signal) {
  const asked = performance.now();
  const question = { ...game.question(), human_pace: settings.human_pace };
  const { move, think_seconds } = await ask("reply", question, signal);
  const pause = Math.max(REPLY_PAUSE_MS, 1000 * (think_seconds ?? 0));
  await new Promise((resolve) => setTimeout(resolve, asked + pause - performance.now()));
  signal.throwIfAborted();
  play(move);
}
