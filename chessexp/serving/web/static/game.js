// A game with its side lines, and the place in it that is on the board.
//
// A line holds every move from the start. `human` is the side that the user plays in it against the
// model, or null where the user moves both sides and the model none.

import { other } from "./words.js";

function sharedLength(first, second) {
  const differs = first.findIndex((move, index) => move !== second[index]);
  return differs < 0 ? first.length : differs;
}

export class Game {
  start = null; // a FEN
  record = null; // what the PGN said, in a game under review
  lines = []; // the game itself, then its side lines
  current = 0;
  shown = 0; // how many of the current line's moves are on the board
  opponent = {};
  orientation = "white";
  invited = null; // the side whose move, at the end of a game under review, asks to play on

  constructor(fields) {
    Object.assign(this, fields);
  }

  static begin({ start, moves, human = null, ...fields }) {
    const lines = [{ moves, human, history: [] }];
    return new Game({ start, lines, shown: moves.length, ...fields });
  }

  get main() {
    return this.lines[0];
  }

  get line() {
    return this.lines[this.current];
  }

  get isAtEnd() {
    return this.shown === this.line.moves.length;
  }

  /** Whether the board shows a position of the game itself. */
  get isOnMain() {
    return this.shown <= this.fork(this.line);
  }

  /** Return how many moves a line shares with the game itself. */
  fork(line) {
    return sharedLength(line.moves, this.main.moves);
  }

  colorOf(index) {
    const first = this.start?.split(" ")[1] === "b" ? "black" : "white";
    return index % 2 ? other(first) : first;
  }

  get isInvited() {
    return this.current === 0 && this.isAtEnd && this.invited === this.colorOf(this.shown);
  }

  /** What the server needs for the position on the board. */
  question() {
    const { moves, human } = this.line;
    const clocks = this.record?.clocks.slice(0, 2 + this.fork(this.line));
    const record = human ? null : { ...this.record, clocks };
    return { ...this.opponent, start: this.start, moves, shown: this.shown, human, record };
  }

  /** What the server needs for the game itself, whichever line is on the board. */
  whole() {
    const { moves, human } = this.main;
    return { ...this.opponent, start: this.start, moves, human, record: this.record };
  }

  /** Play a move on the board. Where other moves follow, it begins a side line. */
  play(move) {
    const moves = [...this.line.moves.slice(0, this.shown), move];
    const human = this.isInvited ? this.invited : this.line.human;
    const holds = (line) =>
      line.human === human && sharedLength(moves, line.moves) === moves.length;
    if (this.isAtEnd && !(this.record && this.current === 0)) this.line.moves = moves;
    const line = [this.line, ...this.lines].find(holds) ?? this.#branch(moves, human);
    this.goTo(moves.length, this.lines.indexOf(line));
  }

  /** Begin a side line in which the user takes the side to move, and the model the other. */
  playOn() {
    this.orientation = this.colorOf(this.shown);
    const line = this.#branch(this.line.moves.slice(0, this.shown), this.orientation);
    this.goTo(this.shown, this.lines.indexOf(line));
  }

  goTo(shown, current = this.current) {
    const line = this.lines[current];
    this.lines = this.lines.filter(
      (each, index) => index === 0 || each === line || each.moves.length > this.fork(each),
    );
    this.current = this.lines.indexOf(line);
    this.shown = Math.max(0, Math.min(shown, line.moves.length));
  }

  /** Go back to where a reviewed game was left, or to where a game in play stands. */
  leaveSideLine() {
    this.goTo(this.record ? this.fork(this.line) : Infinity, 0);
  }

  /** Make the side line the game, and the game a side line. */
  promoteSideLine() {
    [this.lines[0], this.lines[this.current]] = [this.line, this.main];
    this.goTo(this.shown, 0);
  }

  /** The number of moves that a take-back leaves, or -1 if there is nothing to take back. */
  get takeBackTo() {
    const { moves, human } = this.line;
    const last = moves.findLastIndex((_, index) => !human || this.colorOf(index) === human);
    return this.record && last < this.fork(this.line) ? -1 : last;
  }

  takeBack() {
    const { line, takeBackTo } = this;
    if (takeBackTo < 0) return;
    line.moves = line.moves.slice(0, takeBackTo);
    line.history = line.history.slice(0, takeBackTo);
    this.goTo(takeBackTo, !line.human && takeBackTo === this.fork(line) ? 0 : this.current);
  }

  swapSides() {
    this.orientation = this.line.human = other(this.line.human);
  }

  #branch(moves, human) {
    this.lines.push({ moves, human, history: this.line.history.slice(0, this.shown) });
    return this.lines.at(-1);
  }
}
