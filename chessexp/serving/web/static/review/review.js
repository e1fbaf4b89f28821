// A review as it fills in, a few moves at a time: first the move on the board, then from the start.

import { ask } from "../api.js";

const PLIES_AT_ONCE = 4;

export class Review {
  moves = []; // by the index of the move, with holes until each has come
  missing = {}; // why the model or Stockfish has nothing to say
  #game;
  #onNews;
  #onError;
  #waiting; // the first index of each part that has not come
  #isAsking = false;
  #requests = new AbortController();

  constructor(game, onNews, onError) {
    [this.#game, this.#onNews, this.#onError] = [game, onNews, onError];
    this.#waiting = [...game.main.moves.keys()].filter((index) => index % PLIES_AT_ONCE === 0);
  }

  get isDone() {
    return this.#waiting.length === 0;
  }

  /** Go on asking, also after a failure. */
  async resume() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    const { signal } = this.#requests;
    try {
      while (!this.isDone) await this.#askForPart(signal);
    } catch (error) {
      if (!signal.aborted) this.#onError(error.message);
    }
    this.#isAsking = false;
  }

  stop() {
    this.#requests.abort();
  }

  async #askForPart(signal) {
    const wanted = this.#game.shown - 1;
    const isWanted = (first) => first <= wanted && wanted < first + PLIES_AT_ONCE;
    const shown = this.#waiting.find(isWanted) ?? this.#waiting[0];
    const question = { ...this.#game.whole(), shown, count: PLIES_AT_ONCE };
    const { moves, missing } = await ask("review", question, signal);
    for (const move of moves) this.moves[move.ply - 1] = move;
    for (const [part, reason] of Object.entries(missing)) this.missing[part] ??= reason;
    this.#waiting = this.#waiting.filter((first) => first !== shown);
    this.#onNews();
  }
}
