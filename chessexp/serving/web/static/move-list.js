// The list of moves, with their comments, and each variation under the move that it replaces.

import { evalOf, judgesMove, marksOf, prose } from "./annotations.js";
import { byId, element, redraw } from "./dom.js";
import { walk } from "./tree.js";
import { MARKS, moveNumber } from "./words.js";

const DEEPEST_INDENT = 6; // deeper variations would have no room left
const list = byId("moves");
let nodes = []; // a move's button has its index here as its value

/** `onPick` gets the move that was clicked. */
export function showMoves(game, onPick) {
  const hadFocus = list.contains(document.activeElement);
  nodes = walk(game.root);
  const { tree, end } = game.toJSON();
  redraw(list, [game.start, tree, end, game.result], () => [new Rows(game).fragment]);
  list.onclick = ({ target }) => {
    if (target.closest("button")) onPick(nodes[target.closest("button").value]);
  };
  for (const earlier of list.querySelectorAll("[tabindex='0']")) {
    Object.assign(earlier, { tabIndex: -1, ariaCurrent: null });
  }
  const current = list.querySelector(`button[value="${nodes.indexOf(game.node)}"]`);
  if (current) current.ariaCurrent = "step";
  // The list is one stop for the Tab key; the arrow keys walk through it.
  const stop = current ?? list.querySelector("button");
  if (stop) stop.tabIndex = 0;
  if (hadFocus) stop?.focus({ preventScroll: true });
  scrollToCurrentMove();
}

/** Colour the moves that Stockfish faults, and give them its mark where the PGN has none. */
export function markMoves(review) {
  for (const button of list.querySelectorAll("button")) {
    const node = nodes[button.value];
    const judgement = review?.of(node)?.verdict?.judgement ?? "";
    if (button.title === judgement) continue;
    button.title = button.dataset.judgement = judgement;
    button.firstChild.dataset.mark = judgesMove(node) ? "" : (MARKS[judgement] ?? "");
  }
}

/** The main line is a table. A variation is a paragraph, which its own variations interrupt. */
class Rows {
  fragment = document.createDocumentFragment();
  #game;
  #indices = new Map(nodes.map((node, index) => [node, index]));

  constructor(game) {
    this.#game = game;
    this.#comment(game.root.comments);
    let row = null;
    for (const node of game.end.path) {
      const { number, color } = game.placeOf(node);
      if (this.#comment(node.starting_comments) || color === "white" || !row) {
        row = this.#row({}, element("span", {}, `${number}.`));
      }
      row.append(this.#button(node));
      const alternatives = node.parent.children.slice(1);
      if (this.#comment(node.comments) || alternatives.length) row = null;
      for (const first of alternatives) this.#variation(first, 1);
    }
    if (game.result !== "*") this.#row({ className: "result" }, game.result);
    for (const first of game.end.children) this.#variation(first, 1);
  }

  #variation(first, depth) {
    let row = null;
    for (let node = first; node; [node] = node.children) {
      const place = this.#game.placeOf(node);
      const number = (place.color === "white" || !row) && element("span", {}, moveNumber(place));
      if (!row) {
        row = this.#row({ className: node === first ? "side" : "side continued" });
        row.style.setProperty("--depth", Math.min(depth, DEEPEST_INDENT));
      }
      const remark = (comments) => prose(comments) && element("i", {}, prose(comments));
      const move = element("span", { className: "move" }, number, this.#button(node));
      row.append(...[remark(node.starting_comments), move, remark(node.comments)].filter(Boolean));
      for (const alternative of node === first ? [] : node.parent.children.slice(1)) {
        this.#variation(alternative, depth + 1);
        row = null;
      }
    }
  }

  #row(properties, ...parts) {
    return this.fragment.appendChild(element("li", properties, ...parts));
  }

  #comment(comments) {
    return prose(comments) && this.#row({ className: "remark" }, prose(comments));
  }

  #button(node) {
    const [value, className] = [this.#indices.get(node), this.#game.placeOf(node).color];
    const name = element("span", {}, (node.san ?? node.move) + marksOf(node));
    const score = evalOf(node) && element("small", {}, evalOf(node));
    return element("button", { value, className, tabIndex: -1 }, name, score);
  }
}

function scrollToCurrentMove() {
  const current = list.querySelector("[aria-current]");
  list.scrollTop = current ? current.offsetTop + (current.offsetHeight - list.clientHeight) / 2 : 0;
}

new ResizeObserver(scrollToCurrentMove).observe(list); // the panels above it come and go
