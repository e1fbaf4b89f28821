// A review as it fills in, a few moves at a time: first the move on the board, whatever line it is
// in, then the reviewed line from its start.

import { ask } from "../api.js";

const PLIES_AT_ONCE = 4;

export class Review {
  missing = {}; // why the model or Stockfish has nothing to say
  #found = new Map(); // what the server said of each move
  #game;
  #onNews;
  #onError;
  #isAsking = false;
  #requests = new AbortController();

  constructor(game, onNews, onError) {
    [this.#game, this.#onNews, this.#onError] = [game, onNews, onError];
  }

  of(node) {
    return this.#found.get(node);
  }

  /** The moves of the reviewed line that have come so far. */
  get moves() {
    return this.#game.reviewedLine.map((node) => this.of(node)).filter(Boolean);
  }

  get isDone() {
    return this.#game.reviewedLine.every((node) => this.of(node));
  }

  /** Go on asking, also after a failure. */
  async resume() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    const { signal } = this.#requests;
    try {
      for (let part; (part = this.#nextPart());) await this.#askFor(part, signal);
    } catch (error) {
      if (!signal.aborted) this.#onError(error.message);
    }
    this.#isAsking = false;
  }

  stop() {
    this.#requests.abort();
  }

  /** Return a line, and the moves of it to ask about. */
  #nextPart() {
    const { node, human, reviewedLine } = this.#game;
    const isOpen = (each) => each.parent && !this.of(each);
    const wanted = !human && isOpen(node) ? node : reviewedLine.find(isOpen);
    if (!wanted) return null;
    const line = reviewedLine.includes(wanted) ? reviewedLine : this.#game.line;
    const first = wanted.ply - 1 - ((wanted.ply - 1) % PLIES_AT_ONCE);
    return { line, nodes: line.slice(first, first + PLIES_AT_ONCE).filter(isOpen) };
  }

  async #askFor({ line, nodes }, signal) {
    const shown = nodes[0].ply - 1;
    const question = { ...this.#game.question(line, null), shown, count: nodes.at(-1).ply - shown };
    const { moves, missing } = await ask("review", question, signal);
    for (const move of moves) this.#found.set(line[move.ply - 1], move);
    for (const [part, reason] of Object.entries(missing)) this.missing[part] ??= reason;
    this.#onNews();
  }
}
