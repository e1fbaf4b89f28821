// Whose move it is, what went wrong, and which actions are open.

import { byId, facts, showText } from "./dom.js";
import { earlier, hasFile } from "./storage.js";
import { capitalised } from "./words.js";

const RESULTS = { "1-0": "White won", "0-1": "Black won", "1/2-1/2": "Drawn" };

export function showStatus(game, position) {
  byId("status").textContent = status(game, position);
  // A game opens at its end. Elsewhere the notes would only push the verdict down.
  showText(byId("notes"), game.node === game.end ? game.record?.notes?.join(" ") : null);
}

function status(game, { turn, check, ending, result }) {
  const { human } = game;
  const toMove = `${capitalised(turn)} to move`;
  if (!game.isAtEnd) return human ? `Looking back: ${toMove}` : toMove;
  if (ending) return ending;
  if (turn === human || game.isInvited) return check ? "Check. Your move" : "Your move";
  if (human) return "Thinking…";
  if (game.isInVariation) return toMove;
  if (result in RESULTS) return `${RESULTS[result]}, ${result}`;
  return game.record.is_disputed ? "Result unclear" : `Unfinished: ${toMove}`;
}

export function showError(message) {
  byId("error").hidden = !message;
  byId("error").firstChild.textContent = message ?? "";
}

/** Return the user's game that is waiting: the one under review, or else the latest set aside. */
export const waitingGame = (game) =>
  game.record && game.isInProgress ? game : earlier.find((each) => each.isWaiting);

const offer = (id, isShown, isOpen = true) =>
  Object.assign(byId(id), { hidden: !isShown, disabled: !isOpen });

export function showActions(game, position) {
  const { human, isInVariation } = game;
  const isOn = position.result === "*";
  offer("play-on", !human, !position.ending);
  offer("take-back", human || (isInVariation && game.tip.isAdded), game.takeBackTo >= 0);
  offer("swap", human, isOn); // a result belongs to whoever earned it
  offer("resign", human, isOn && !game.isAboutToPlayOn);
  offer("review-own", human, game.tip.ply > 0);
  offer("review-line", !human && game.studied !== game.tip);
  offer("promote-line", !game.isInMain(game.tip));
  byId("side-line").hidden = !isInVariation;
  byId("pace-switch").hidden = !(human && facts.has_pace);
  showWaysBack(game);
  // Not `disabled`, which would take the keyboard's focus away at the end of the game.
  byId("first").ariaDisabled = byId("back").ariaDisabled = game.shown === 0;
  byId("last").ariaDisabled = byId("forward").ariaDisabled = game.isAtEnd;
}

export function showWaysBack(game) {
  offer("resume", waitingGame(game));
  byId("resume").textContent = game.record ? "Resume your game" : "Resume the last game";
  offer("earlier-games", earlier.length);
  offer("other-games", hasFile());
}
