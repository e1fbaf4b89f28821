// The list of the mistakes that cost most, each with whether stronger players make it too.

import { byId, element, redraw, showText } from "../dom.js";
import { CLAIMS, MARKS, finePercent, moveNumber } from "../words.js";
import { rankMistakes } from "./ranking.js";

/** `onPick` gets the number of moves up to the mistake clicked. */
export function showLessons(game, review, onPick) {
  byId("learning").hidden = Boolean(review.missing.stockfish);
  const colorOf = (move) => game.placeOf(move).color;
  const listed = rankMistakes(review.moves, colorOf, byId("lessons-side").value, review.isDone);

  const list = byId("lessons");
  redraw(list, [listed, game.start], () => listed.map((move) => row(move, game.placeOf(move))));
  list.onclick = ({ target }) =>
    target.closest("button") && onPick(Number(target.closest("button").value));
  for (const button of list.querySelectorAll("button")) {
    button.ariaCurrent = game.reviewedLine[button.value - 1] === game.node ? "step" : null;
  }
  showText(byId("lessons-note"), note(listed, review));
}

function note(listed, { isDone }) {
  if (!listed.length) return isDone ? "Stockfish finds no mistake." : "None so far.";
  return listed[0].lesson && "Likelihood at the player's rating → at 400 more.";
}

function row({ ply, san, verdict, lesson, isDecisive }, place) {
  const name = element("b", {}, `${moveNumber(place)} ${san}${MARKS[verdict.judgement]}`);
  name.dataset.judgement = verdict.judgement;
  const title = "The winning chances that it cost";
  const cost = `−${Math.round(verdict.win_percent_lost)}%${isDecisive ? ", decisive" : ""}`;
  const claim =
    lesson &&
    `${CLAIMS[lesson.claim]}: ${finePercent(lesson.own)} → ${finePercent(lesson.stronger)}`;
  const button = element(
    "button",
    { value: ply },
    name,
    element("span", { className: "cost", title }, cost),
    element("span", { className: "better" }, `better ${verdict.best.san}`),
    claim && element("span", { className: "note claim" }, claim),
  );
  return element("li", {}, button);
}
