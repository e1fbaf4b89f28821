// The list of moves, with each side line under the move that it replaces.

import { byId, element, redraw } from "./dom.js";
import { MARKS, moveNumber } from "./words.js";

const list = byId("moves");

/** `onPick` gets the number of moves up to the one clicked, and the index of its line. */
export function showMoves(game, onPick) {
  const hadFocus = list.contains(document.activeElement);
  const content = game.lines.map(({ history, result }) => [history, result]);
  redraw(list, content, () => rows(game));
  list.onclick = ({ target }) => {
    const { ply, line } = target.closest("button")?.dataset ?? {};
    if (ply) onPick(Number(ply), Number(line));
  };
  for (const earlier of list.querySelectorAll("[tabindex='0']")) {
    Object.assign(earlier, { tabIndex: -1, ariaCurrent: null });
  }
  const line = game.isOnMain ? 0 : game.current;
  const current = list.querySelector(`[data-line="${line}"][data-ply="${game.shown}"]`);
  if (current) current.ariaCurrent = "step";
  // The list is one stop for the Tab key; the arrow keys walk through it.
  const stop = current ?? list.querySelector("button");
  if (stop) stop.tabIndex = 0;
  if (hadFocus) stop?.focus({ preventScroll: true });
  scrollToCurrentMove();
}

/** Put Stockfish's marks on the moves of the game. */
export function markMoves(reviewed) {
  for (const button of list.querySelectorAll("[data-line='0']")) {
    const judgement = reviewed[button.dataset.ply - 1]?.verdict?.judgement ?? "";
    if (button.title === judgement) continue;
    button.title = button.dataset.judgement = judgement;
    button.dataset.mark = MARKS[judgement] ?? "";
  }
}

function rows(game) {
  const { history, result } = game.main;
  const replacing = Map.groupBy(game.lines.slice(1), (line) => game.fork(line));
  const sideRows = (index) => (replacing.get(index) ?? []).map((line) => sideRow(game, line));
  const made = [];
  let row = null;
  for (const [index, move] of history.entries()) {
    if (move.color === "white" || !row) {
      made.push((row = element("li", {}, element("span", {}, `${move.number}.`))));
    }
    row.append(moveButton(move, index, 0));
    if (replacing.has(index)) row = null;
    made.push(...sideRows(index));
  }
  if (result && result !== "*") made.push(element("li", { className: "result" }, result));
  return [...made, ...sideRows(history.length)];
}

function sideRow(game, line) {
  const fork = game.fork(line);
  const parts = line.history
    .slice(fork)
    .flatMap((move, index) => [
      (move.color === "white" || index === 0) && element("span", {}, moveNumber(move)),
      moveButton(move, fork + index, game.lines.indexOf(line)),
    ]);
  return element("li", { className: "side", hidden: !parts.length }, ...parts);
}

function moveButton({ color, san }, index, line) {
  const button = element("button", { className: color, tabIndex: -1 }, san);
  Object.assign(button.dataset, { ply: index + 1, line });
  return button;
}

function scrollToCurrentMove() {
  const current = list.querySelector("[aria-current]");
  list.scrollTop = current ? current.offsetTop + (current.offsetHeight - list.clientHeight) / 2 : 0;
}

new ResizeObserver(scrollToCurrentMove).observe(list); // the panels above it come and go
