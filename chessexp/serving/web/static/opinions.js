// What the model and Stockfish think of the position on the board.

import { byId, element } from "./dom.js";
import { ratingOf } from "./players.js";
import { capitalised, percent } from "./words.js";

function choiceRow(san, probability, label) {
  const filled = element("div", {});
  filled.style.width = `${100 * probability}%`;
  return element(
    "li",
    { className: "choice" },
    element("b", {}, san),
    element("div", { className: "bar" }, filled),
    element("span", {}, label),
  );
}

export function showTokens(tokens) {
  byId("tokens").hidden = !tokens;
  if (!tokens) return;
  byId("tokens-title").textContent = `The position in ${tokens.length} tokens`;
  byId("token-list").replaceChildren(...tokens.map((token) => element("code", {}, token)));
}

/** With a `record`, the opinion is about the player whom it names. */
export function showOpinion(opinion, turn, record) {
  byId("model").hidden = !opinion;
  if (!opinion) return;
  byId("model-title").textContent = record
    ? `Next for ${capitalised(turn)}, at ${ratingOf(record, turn)}`
    : `What the model considers for ${capitalised(turn)}`;
  byId("candidates").replaceChildren(
    ...opinion.candidates.map(({ san, probability }) =>
      choiceRow(san, probability, percent(probability)),
    ),
  );
  const chances = opinion.forecast;
  byId("forecast").textContent = chances
    ? `White wins ${percent(chances.white)} · draw ${percent(chances.draw)} · ` +
      `Black wins ${percent(chances.black)}`
    : "";
}

/** Show Stockfish's move with the probability that the model gives it, or why there is none. */
export function showStockfish(choice, opinion) {
  byId("stockfish").hidden = !choice;
  if (!choice) return;
  if (choice.error) {
    byId("stockfish-choice").replaceChildren();
    byId("stockfish-note").textContent = choice.error;
    return;
  }
  const probability = opinion?.policy[choice.move] ?? 0;
  const label = opinion ? percent(probability) : "";
  byId("stockfish-choice").replaceChildren(choiceRow(choice.san, probability, label));
  let note = `${choice.score} for White at depth ${choice.depth}.`;
  if (opinion) {
    const agrees = opinion.candidates[0].move === choice.move;
    note += agrees ? " The model agrees." : ` The model prefers ${opinion.candidates[0].san}.`;
  }
  byId("stockfish-note").textContent = note;
}
