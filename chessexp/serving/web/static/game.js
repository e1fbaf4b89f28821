// A game with its variations, and the place in it that is on the board.
//
// A game is being played, or is under review, which is when it has a `record`. The user's own game
// goes back and forth between the two. In a review the model moves only after "Play from here".

import { flatten, inflate, walk } from "./tree.js";
import { other } from "./words.js";

export class Game {
  start = null; // a FEN
  record = null; // the tags, ratings and time control that a review goes by
  side = null; // the user's in the main line; null in a game of other people
  opponent = {};
  orientation = "white";
  root;
  end; // the main line's last move; any that follow it are variations
  tip; // the last move of the line on the board
  shown; // how many of that line's moves are on the board
  human = null; // the user's side in that line; null where the user moves both and the model none
  studied = null; // the last move of the variation that the graph and lessons are of, if any

  /** Takes what `toJSON` gave, or a `tree` alone for the end of its main line. */
  constructor({ tree = [], end, tip, studied, shown, ...fields }) {
    const nodes = inflate(tree);
    Object.assign(this, fields, { root: nodes[0], studied: nodes[studied] ?? null });
    this.end = nodes[end] ?? this.root.last;
    this.tip = nodes[tip] ?? this.end;
    this.shown = shown ?? this.tip.ply;
  }

  toJSON() {
    const { root, end, tip, studied, ...fields } = this;
    const nodes = walk(root);
    const places = Object.entries({ end, tip, studied }).map(([k, node]) => [
      k,
      nodes.indexOf(node),
    ]);
    return { ...fields, ...Object.fromEntries(places), tree: flatten(nodes) };
  }

  get line() {
    return this.tip.path;
  }

  /** The move that led to the position on the board, or the root. */
  get node() {
    return this.line[this.shown - 1] ?? this.root;
  }

  get reviewedLine() {
    return (this.studied ?? this.end).path;
  }

  get isAtEnd() {
    return this.shown === this.tip.ply;
  }

  get isInVariation() {
    return this.tip !== this.end || Boolean(this.record && this.human);
  }

  /** Whether the variation has no move of its own yet, as after "Play from here". */
  get isAboutToPlayOn() {
    return this.isInVariation && this.isInMain(this.tip);
  }

  /** A line that the board or a resignation ends has its own result. */
  get result() {
    return this.end.result ?? this.record?.result ?? "*";
  }

  get isInProgress() {
    return Boolean(this.side) && this.result === "*";
  }

  /** Whether the user has a game to go on with: their own, or one played on from a review. */
  get isWaiting() {
    return this.isInProgress || Boolean(this.record && this.human && !this.tip.result);
  }

  /** Whether a move on the board would go on with the user's own game, which is under review. */
  get isInvited() {
    const isAtOwnTurn = this.node === this.end && this.colorOf(this.shown) === this.side;
    return Boolean(this.record) && !this.human && this.isInProgress && isAtOwnTurn;
  }

  isInMain(node) {
    return node === this.root || this.end.path[node.ply - 1] === node;
  }

  /** Return how many moves the line on the board shares with another. */
  sharedWith(nodes) {
    return this.line.filter((node, index) => node === nodes[index]).length;
  }

  /** Return who moves after that many moves. */
  colorOf(plies) {
    const first = this.start?.split(" ")[1] === "b" ? "black" : "white";
    return plies % 2 ? other(first) : first;
  }

  /** Return a move's number and colour, as a score sheet has them. */
  placeOf({ ply }) {
    const first = Number(this.start?.split(" ")[5] ?? 1);
    const late = this.colorOf(0) === "black" ? 1 : 0;
    return { number: first + Math.floor((ply - 1 + late) / 2), color: this.colorOf(ply - 1) };
  }

  /** Return each side's seconds at the start, then the mover's after each of the moves. */
  clocksOf(line) {
    const first = this.record.clocks.slice(0, 2);
    return first.length ? [...first, ...line.map(({ clock }) => clock ?? null)] : [];
  }

  /** What the server needs for a line, which is the one on the board unless another is given. */
  question(line = this.line, human = this.human) {
    const tip = line.at(-1) ?? this.root;
    const result = tip === this.end ? this.result : (tip.result ?? "*");
    const record = human ? null : { ...this.record, result, clocks: this.clocksOf(line) };
    const moves = line.map(({ move }) => move);
    const { start, shown } = this;
    return { ...this.opponent, start, moves, shown, human, record, resigned: tip.resigned };
  }

  /** What the server needs to write the whole game, whichever line is on the board. */
  whole() {
    const main = this.question(this.end.path, this.side);
    return { ...main, shown: null, tree: flatten(walk(this.root)) };
  }

  /** Play a move on the board. Where another follows, it begins a variation. */
  play(move) {
    if (this.isInvited) this.resume();
    const { node, human, isAtEnd } = this;
    if (this.line[this.shown]?.move === move) return this.goTo(this.shown + 1);
    // In a review, a game against the model shares no move with the lines that are only looked at.
    const fits = (child) =>
      child.move === move && (!this.record || (child.human ?? null) === human);
    const child = node.children.find(fits) ?? node.add({ move, human, isAdded: true });
    if (!this.record && node === this.end) (this.end = child).promote();
    if (node === this.studied) this.studied = human ? null : child;
    if (human && isAtEnd) this.#endLineAt(child);
    else this.visit(child);
  }

  goTo(shown) {
    this.shown = Math.max(0, Math.min(shown, this.tip.ply));
  }

  /** Show the position after a move, in the line that ends at `tip` or else in the move's own. */
  visit(node, tip = this.#tipFor(node)) {
    if (tip !== this.tip || tip === this.end) {
      const usual = this.record ? null : this.side;
      this.human = tip === this.end ? usual : (tip.human ?? usual);
    }
    [this.tip, this.shown] = [tip, node.ply];
  }

  /** Stand at the end of a line against the model, whatever moves the tree has after it. */
  #endLineAt(node) {
    [this.tip, this.shown] = [node, node.ply];
    if (!this.isInVariation) this.human = this.side;
  }

  #tipFor(node) {
    if (this.studied?.path.includes(node)) return this.studied;
    if (this.isInMain(node)) return this.end;
    return this.line.includes(node) ? this.tip : node.last;
  }

  /** Let the user take the side to move, and the model the other. */
  playOn() {
    const color = (this.orientation = this.colorOf(this.shown));
    if (this.isInProgress && this.node === this.end) {
      this.side = color;
      this.resume();
    } else [this.tip, this.human] = [this.node, color];
  }

  /** Review the line on the board. The user's own game gets a record from its settings. */
  review() {
    const { elo, rating } = this.opponent;
    if (!this.record) {
      const ratings = { [`${other(this.human)}_rating`]: elo ?? rating };
      this.record = { tags: {}, result: "*", clocks: [], ...ratings };
      for (const node of walk(this.root)) delete node.human;
    }
    for (const node of this.line) delete node.human;
    this.human = null;
    this.studied = this.isInMain(this.tip) ? null : this.tip;
    this.tip = this.studied ?? this.end;
  }

  /** Go on with the game that is waiting, from where it stands. */
  resume() {
    if (!this.isInProgress) return this.goTo(Infinity);
    this.record = this.studied = null;
    this.visit(this.end, this.end);
  }

  /** Go back to where a reviewed game was left, or to where a game in play stands. */
  leaveVariation() {
    const fork = this.line[this.sharedWith(this.end.path) - 1] ?? this.root;
    this.studied = null;
    this.visit(this.record ? fork : this.end, this.end);
  }

  /** Make the line on the board the main one. The moves that it replaces become a variation. */
  promoteVariation() {
    if (this.side) this.side = this.human ?? this.side;
    if (this.record) for (const node of this.line) delete node.human;
    this.tip.promote();
    [this.end, this.studied] = [this.tip, null];
    this.visit(this.node, this.end);
  }

  /**
   * The number of moves that a take-back leaves, or -1 if there is none to take back. Only the end
   * of a line can go, and in a review only what was added on the board.
   */
  get takeBackTo() {
    const { line, human } = this;
    if (!this.isAtEnd) return -1;
    if (human && this.tip.resigned) return this.shown;
    const last = line.findLastIndex((_, index) => !human || this.colorOf(index) === human);
    return this.record && (!line[last]?.isAdded || this.isInMain(line[last])) ? -1 : last;
  }

  /** A move that has annotations or variations of its own stays, as a variation. */
  takeBack() {
    const { tip, takeBackTo, isInVariation } = this;
    if (takeBackTo < 0) return;
    const kept = this.line[takeBackTo - 1] ?? this.root;
    if (!isInVariation) this.end = kept;
    if (kept === tip) tip.resigned = tip.result = undefined;
    for (let node = tip; node !== kept && node !== this.end && node.isBare; node = node.parent) {
      node.remove();
    }
    if (this.studied === tip) this.studied = this.isInMain(kept) ? null : kept;
    if (this.human) this.#endLineAt(kept);
    else this.visit(kept, this.isInMain(kept) ? this.end : kept);
  }

  resign() {
    this.tip.resigned = this.human;
    this.shown = this.tip.ply;
  }

  swapSides() {
    this.orientation = this.human = other(this.human);
    if (!this.isInVariation) this.side = this.human;
    else if (!this.isInMain(this.tip)) for (const node of this.line) node.human &&= this.human;
  }

  /** Keep what the server said of the line on the board: its notation, and how it ends. */
  learn({ history, ending, result }) {
    this.line.forEach((node, index) => (node.san = history[index].san));
    if (ending && this.isAtEnd && !this.isAboutToPlayOn) this.tip.result = result;
  }
}
