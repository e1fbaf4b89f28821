// The mistakes most worth learning from: those that people 400 points stronger avoid.

import { byId, element, redraw, showText } from "../dom.js";
import { MARKS, finePercent, moveNumber } from "../words.js";

const MOST_LISTED = 5;

/** `onPick` gets the number of moves up to the mistake clicked. */
export function showLessons(game, review, onPick) {
  byId("learning").hidden = Boolean(review.missing.stockfish);
  const side = byId("lessons-side").value;
  const mistakes = review.moves.filter(
    ({ ply, verdict }) => verdict?.judgement && (!side || game.colorOf(ply - 1) === side),
  );
  // Without a model of people, cost is all that there is to go by.
  const byCost = Boolean(review.missing.model);
  const worth = ({ lesson, verdict }) => (byCost ? verdict.win_percent_lost : lesson.worth);
  const lessons = mistakes.filter(({ lesson }) => lesson || byCost);
  const listed = lessons
    .sort((first, second) => worth(second) - worth(first))
    .slice(0, MOST_LISTED);

  const list = byId("lessons");
  const { history } = game.main;
  redraw(list, [listed, history.length], () =>
    listed.map((move) => row(move, history[move.ply - 1])),
  );
  list.onclick = ({ target }) =>
    target.closest("button") && onPick(Number(target.closest("button").value));
  for (const button of list.querySelectorAll("button")) {
    button.ariaCurrent = game.isOnMain && Number(button.value) === game.shown ? "step" : null;
  }
  byId("lessons-title").textContent = byCost ? "The costliest mistakes" : "Mistakes to learn from";
  showText(byId("lessons-note"), byCost && listed.length ? null : note(listed, mistakes, review));
}

function note(listed, mistakes, { isDone }) {
  if (listed.length) return "Those that people 400 points stronger avoid.";
  if (!isDone) return "None so far.";
  if (!mistakes.length) return "Stockfish finds no mistake.";
  return "None that people 400 points stronger would avoid. The graph marks them all.";
}

function row({ ply, san, verdict, lesson, likelihoods, stronger }, played) {
  const name = element("b", {}, `${moveNumber(played)} ${san}${MARKS[verdict.judgement]}`);
  name.dataset.judgement = verdict.judgement;
  const better = lesson ? stronger : verdict.best;
  const rates =
    lesson &&
    `${finePercent(lesson.own)} at ${likelihoods[0].rating} → ` +
      `${finePercent(lesson.stronger)} at ${stronger.rating}`;
  const button = element(
    "button",
    { value: ply },
    name,
    element("span", {}, `better ${better.san}`),
    rates && element("span", { className: "note" }, rates),
  );
  return element("li", {}, button);
}
