// The panels beside the board. Text reaches the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
const percent = (fraction) =>
  fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;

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

export function showStatus(position, human, isLatest) {
  let status = position.turn === human ? "Your move" : "Thinking…";
  if (!isLatest) status = `Looking back: ${capitalised(position.turn)} to move`;
  else if (position.ending) status = position.ending;
  else if (position.check && position.turn === human) status = "Check. Your move";
  byId("status").textContent = status;
}

export function showError(message) {
  byId("error").hidden = !message;
  byId("error").firstChild.textContent = message ?? "";
}

/** List the game's moves; `onPick` gets the number of moves up to the one clicked. */
export function showMoves(history, shown, onPick) {
  const rows = [];
  for (const [index, { number, color, san }] of history.entries()) {
    if (color === "white" || index === 0) {
      rows.push(element("li", {}, element("span", {}, `${number}.`)));
    }
    const button = element("button", { className: color, onclick: () => onPick(index + 1) }, san);
    if (index + 1 === shown) button.ariaCurrent = "step";
    rows.at(-1).append(button);
  }
  byId("moves").replaceChildren(...rows);
  scrollToCurrentMove();
}

function scrollToCurrentMove() {
  const list = byId("moves");
  const current = list.querySelector("[aria-current]");
  list.scrollTop = current ? current.offsetTop + (current.offsetHeight - list.clientHeight) / 2 : 0;
}

new ResizeObserver(scrollToCurrentMove).observe(byId("moves")); // the panels above it come and go

export function showTokens(tokens) {
  byId("tokens").hidden = !tokens;
  if (!tokens) return;
  byId("tokens-title").textContent = `The position in ${tokens.length} tokens`;
  byId("token-list").replaceChildren(...tokens.map((token) => element("code", {}, token)));
}

export function showOpinion(opinion, turn) {
  byId("model").hidden = !opinion;
  if (!opinion) return;
  byId("model-title").textContent = `What the model considers for ${capitalised(turn)}`;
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
