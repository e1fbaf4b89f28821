// Whose move it is, what went wrong, and which actions are open.

import { byId, facts } from "./dom.js";
import { capitalised } from "./words.js";

const RESULTS = { "1-0": "White won", "0-1": "Black won", "1/2-1/2": "Drawn" };

export function showStatus(game, position) {
  byId("status").textContent = status(game, position);
}

function status(game, { turn, check, ending, result }) {
  const { human } = game.line;
  const toMove = `${capitalised(turn)} to move`;
  if (!game.isAtEnd) return human ? `Looking back: ${toMove}` : toMove;
  if (ending) return ending;
  if (turn === human || game.isInvited) return check ? "Check. Your move" : "Your move";
  if (human) return "Thinking…";
  if (game.current) return toMove;
  return result in RESULTS ? `${RESULTS[result]}, ${result}` : `Unfinished: ${toMove}`;
}

export function showError(message) {
  byId("error").hidden = !message;
  byId("error").firstChild.textContent = message ?? "";
}

export function showActions(game, position) {
  const { human } = game.line;
  const offer = (id, isShown, isOpen = true) =>
    Object.assign(byId(id), { hidden: !isShown, disabled: !isOpen });
  offer("play-on", !human, !position.ending);
  offer("take-back", human || game.current, game.takeBackTo >= 0);
  offer("swap", human, position.result === "*"); // a result belongs to whoever earned it
  offer("review-own", !game.record, game.main.moves.length > 0);
  offer("promote-line", !game.record);
  byId("side-line").hidden = !game.current;
  byId("pace-switch").hidden = !(human && facts.has_pace);
  // Not `disabled`, which would take the keyboard's focus away at the end of the game.
  byId("first").ariaDisabled = byId("back").ariaDisabled = game.shown === 0;
  byId("last").ariaDisabled = byId("forward").ariaDisabled = game.isAtEnd;
}
