// Keeping the page up to date. The game belongs to this tab and travels with every request, so a
// restart of the server keeps it.

import { shapesOf } from "./annotations.js";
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
import { setAside, storeGame, storedGame } from "./storage.js";

const REPLY_PAUSE_MS = 350; // lets the eye finish with one move before the next lands

export const toggles = [byId("show-model"), byId("show-stockfish"), byId("show-tokens")];
export const board = new Board(byId("board"), byId("promotion"), play);

export let game;
export let position = null; // what the server said about the position on the board
export let requests = new AbortController();
let review = null;
let advice = {}; // the model's opinion and Stockfish's choice, for the position on the board

/** Put a game on the board, and set aside the one that was there. */
export function openGame(opened) {
  if (game && opened !== game) setAside(game, opened);
  game = opened;
  forgetReview();
  update();
}

export function openStoredGame() {
  const stored = storedGame();
  if (stored) toggles.forEach((toggle, index) => (toggle.checked = stored.checked[index]));
  openGame(stored?.game ?? new Game({ side: "white", human: "white", opponent: opponent() }));
}

function forgetReview() {
  review?.stop();
  review = null;
}

/** With null, for a promotion that was called off, the pieces go back. */
export function play(move) {
  if (move) game.play(move);
  update();
}

/** Bring the page up to date, and drop whatever was being asked about an earlier position. */
export async function update() {
  requests.abort();
  const { signal } = (requests = new AbortController());
  if (!game.record) forgetReview();
  else review ??= new Review(game, showReview, showError);
  [position, advice] = [null, {}];
  board.freeze();
  byId("page").ariaBusy = "true";
  showError(null);
  try {
    store();
    position = await ask("position", game.question(), signal);
    game.learn(position);
    store();
    showPosition();
    review?.resume();
    const { human } = game;
    if (position.ending) showAdvice({ opinion: null, choice: null });
    else if (human && position.turn !== human && game.isAtEnd) await reply(signal);
    else await advise(signal);
  } catch (error) {
    if (!signal.aborted) showError(error.message);
  }
  if (!signal.aborted) byId("page").ariaBusy = "false";
}

function store() {
  storeGame(
    game,
    toggles.map((toggle) => toggle.checked),
  );
}

function showPosition() {
  byId("page").classList.toggle("reviewing", Boolean(review));
  board.show(position, game.orientation, game.human);
  showPlayers(game);
  showStatus(game, position);
  showActions(game, position);
  showMoves(game, visit);
  showTokens(byId("show-tokens").checked ? position.tokens : null);
  showReview();
}

export function showReview() {
  if (!position) return; // the next position will bring it
  byId("overview").hidden = !review;
  showPlayed(game, review, tryInstead);
  markMoves(review);
  if (review) {
    showGraph(game, review, visitReviewed);
    showLessons(game, review, visitReviewed);
  }
  drawOnBoard();
}

/** Go to a move from a panel. On a phone that may be far below the board and the verdict. */
function visit(node, tip) {
  game.visit(node, tip);
  update();
  const isBeside = getComputedStyle(byId("stage")).position === "sticky";
  if (!isBeside) byId("top-player").scrollIntoView({ block: "start" });
  if (review) byId("panels").scrollTop = 0;
}

function visitReviewed(ply) {
  const line = game.reviewedLine;
  visit(line[ply - 1] ?? game.root, line.at(-1) ?? game.root);
}

function tryInstead(move) {
  game.goTo(game.shown - 1);
  play(move);
}

function drawOnBoard() {
  const played = game.human ? null : review?.of(game.node);
  const mistake = played?.verdict?.judgement ? played : null;
  const shapes = shapesOf(game.node);
  // Arrows for the next move would be taken for answers to the mistake, or for the annotator's.
  const candidates = mistake || shapes.length ? [] : (advice.opinion?.candidates ?? []);
  board.drawArrows(candidates, advice.choice?.move, mistake, shapes);
}

function showAdvice(news) {
  Object.assign(advice, news);
  showOpinion(advice.opinion, position.turn, game.human ? null : game.record);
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
