// The move that led to the position on the board: Stockfish's verdict, and who else would play it.

import { evalOf, judgesMove, marksOf, meaningsOf, prose } from "../annotations.js";
import { byId, element, redraw } from "../dom.js";
import { CLAIMS, MARKS, capitalised, finePercent, moveNumber, percent } from "../words.js";

const SHORTEST_SCALE = 0.05; // so that a move which nobody plays does not fill the chart

/** `onTry` gets a move to put on the board in place of the one played. */
export function showPlayed(game, review, onTry) {
  const card = byId("played");
  card.hidden = !review || Boolean(game.human);
  if (card.hidden) return;
  const { node } = game;
  const reviewed = review.of(node);
  const name = node.parent && `${moveNumber(game.placeOf(node))} ${node.san}`;
  const comment = prose([...(node.starting_comments ?? []), ...(node.comments ?? [])]);
  const marks = [...meaningsOf(node), evalOf(node) && `score ${evalOf(node)}`].filter(Boolean);
  redraw(card, [name, reviewed, comment, marks], () => [
    name
      ? heading(name, node, reviewed)
      : element("p", { className: "note" }, "Step forward to see each move judged."),
    reviewed?.likelihoods && chart(reviewed),
    reviewed && alternatives(reviewed, onTry),
    marks.length &&
      element("p", { id: "marks", className: "note" }, `In the PGN: ${marks.join(", ")}`),
    comment && element("blockquote", { id: "comment" }, comment),
  ]);
}

function heading(move, node, reviewed) {
  const { verdict } = reviewed ?? {};
  const name = move + (judgesMove(node) ? "" : (MARKS[verdict?.judgement] ?? "")) + marksOf(node);
  const parts = [element("b", { id: "played-move" }, name)];
  if (!reviewed) parts.push(element("span", { className: "note" }, "Looking at it…"));
  if (verdict) {
    const word = verdict.judgement ?? (verdict.best.move === reviewed.move ? "best" : "sound");
    const badge = element("span", { id: "verdict" }, capitalised(word));
    badge.dataset.judgement = word;
    const scores = `${verdict.score_before} → ${verdict.score}`;
    const title = "Stockfish's score for White, before and after";
    parts.push(badge, element("span", { className: "note", title }, scores));
  }
  return element("div", { className: "heading" }, ...parts);
}

function chart({ san, likelihoods, stronger, lesson }) {
  const scale = Math.max(SHORTEST_SCALE, ...likelihoods.map(({ probability }) => probability));
  const columns = likelihoods.map(({ rating, probability }, index) => {
    const bar = element("div", { className: "column-bar" });
    bar.style.setProperty("--share", probability / scale);
    return element(
      "li",
      { className: index === 0 || rating === stronger.rating ? "compared" : "" },
      element("span", {}, finePercent(probability)),
      bar,
      element("span", { className: "level" }, String(rating)),
    );
  });
  const title = element("h2", {}, `How likely ${san} is at each rating`);
  const claim =
    lesson && element("p", { id: "claim", className: "note" }, `${CLAIMS[lesson.claim]}.`);
  return element("div", {}, title, element("ol", { id: "likelihoods" }, ...columns), claim);
}

function alternatives({ move: played, verdict, stronger }, onTry) {
  const offer = ({ move, san }) =>
    move === played
      ? element("b", {}, san)
      : element("button", { ariaLabel: `Try ${san}`, onclick: () => onTry(move) }, san);
  const row = (who, choice, remark) =>
    element(
      "li",
      {},
      element("span", {}, who),
      offer(choice),
      element("span", { className: "note" }, remark),
    );
  const lost = verdict?.judgement && Math.round(verdict.win_percent_lost);
  const better = element("span", { id: "better-key", title: "The green arrow" }, "Better");
  const alsoBad =
    stronger?.judgement && stronger.move !== played ? `, ${MARKS[stronger.judgement]} too` : "";
  return element(
    "ol",
    { id: "alternatives" },
    stronger &&
      row(`Likeliest at ${stronger.rating}`, stronger, percent(stronger.probability) + alsoBad),
    verdict &&
      row(verdict.judgement ? better : "Stockfish", verdict.best, lost ? `+${lost}% to win` : ""),
  );
}
