// What the page's buttons and keys do.

import { ask } from "./api.js";
import { byId } from "./dom.js";
import * as page from "./page.js";
import { keepSettings, settings } from "./settings.js";
import { chooseAgain, chooseEarlier, openSetup } from "./setup.js";
import { showError, waitingGame } from "./status.js";
import { other } from "./words.js";

const KEYS = {
  Home: "first",
  ArrowLeft: "back",
  ArrowRight: "forward",
  End: "last",
  f: "flip",
  Escape: "leave-line",
};

const CHANGES = {
  first: (game) => game.goTo(0),
  back: (game) => game.goTo(game.shown - 1),
  forward: (game) => game.goTo(game.shown + 1),
  last: (game) => game.goTo(Infinity),
  flip: (game) => (game.orientation = other(game.orientation)),
  "take-back": (game) => game.takeBack(),
  swap: (game) => page.position && game.swapSides(), // until it comes, the game may be over
  "play-on": (game) => game.playOn(),
  resign: (game) => page.position && game.resign(),
  "review-own": (game) => game.review(),
  "review-line": (game) => game.review(),
  "leave-line": (game) => game.isInVariation && game.leaveVariation(),
  "promote-line": (game) => game.promoteVariation(),
  retry: () => {},
};

function change(name) {
  CHANGES[name](page.game);
  page.update();
}

/** Return `action`, with its failure shown on the page unless the user has since moved on. */
const reporting = (action) => async (event) => {
  event.preventDefault();
  const { signal } = page.requests;
  try {
    await action(page.game, signal);
  } catch (error) {
    if (signal.aborted) return;
    showError(error.message);
    byId("error").scrollIntoView({ block: "nearest" });
  }
};

for (const name of Object.keys(CHANGES)) byId(name).onclick = () => change(name);
for (const toggle of page.toggles) toggle.onchange = page.update;
byId("lessons-side").onchange = page.showReview;
byId("new-game").onclick = () => openSetup("play");
byId("open-game").onclick = () => openSetup("review");
byId("other-games").onclick = chooseAgain;
byId("earlier-games").onclick = chooseEarlier;
byId("resume").onclick = () => {
  const game = waitingGame(page.game);
  game.resume();
  page.openGame(game);
};

byId("human-pace").checked = settings.human_pace;
byId("human-pace").onchange = ({ target }) => {
  keepSettings({ human_pace: target.checked });
  page.update();
};

for (const strip of document.querySelectorAll(".player")) {
  strip.querySelector(".settings").onclick = () => openSetup("play");
  strip.querySelector(".rating").onchange = ({ target }) => {
    if (!target.reportValidity()) return;
    page.game.record[`${strip.dataset.color}_rating`] = target.valueAsNumber || null;
    page.openGame(page.game);
  };
}

byId("download").onclick = reporting(async (game) => {
  const isPlayingOn = game.record && game.human; // a game of its own, between other players
  const { pgn, filename } = await ask("pgn", isPlayingOn ? game.question() : game.whole());
  const href = URL.createObjectURL(new Blob([pgn], { type: "application/x-chess-pgn" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
});

byId("typed").onsubmit = reporting(async (game, signal) => {
  const [field, { position }] = [byId("typed").move, page];
  if (!position || position.ending || !field.value.trim()) return;
  if (position.turn !== (game.human ?? position.turn)) throw new Error("It is not your move.");
  const { move, promoting } = await ask("typed", { ...game.question(), text: field.value }, signal);
  field.value = "";
  page.play(move ?? (await page.board.askForPromotion(promoting)));
});

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!KEYS[key] || event.altKey || event.ctrlKey || event.metaKey) return;
  if (byId("setup").open || target.closest("select, #promotion, .rating")) return;
  if (target.name === "move" && (target.value || key === "f")) return;
  if (key === "Escape" && !page.game.isInVariation) return;
  event.preventDefault();
  change(KEYS[key]);
});

addEventListener("paste", ({ target, clipboardData }) => {
  const text = clipboardData.getData("text");
  if (text && !byId("setup").open && !target.closest("input")) openSetup("review", { text });
});

// Left to the browser, a dropped file would replace the page.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  openSetup("review", { file });
});

page.openStoredGame();
