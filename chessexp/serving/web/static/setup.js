// The dialog that starts a game, or opens one for review.

import { ask } from "./api.js";
import { byId, facts, showText } from "./dom.js";
import { Game } from "./game.js";
import { listed, ownSide, showChooser } from "./game-chooser.js";
import * as page from "./page.js";
import { keepSettings, opponent, settings } from "./settings.js";
import { showWaysBack } from "./status.js";
import { earlier, setAside, storeFile, storedFile } from "./storage.js";

const ELO_STEP = 50;
const WORDING = {
  play: ["New game", "Start", "Start from a FEN or PGN", "Leave empty for the usual start"],
  review: ["Review a game", "Review", "Paste a PGN, with one game or many", "1. e4 e5 2. Nf3 …"],
};

const dialog = byId("setup");
const form = dialog.querySelector("form");
let purpose = "play";
let requests = new AbortController();

/** Open the dialog to "play" or to "review", with a text that was pasted or a file that was dropped. */
export function openSetup(wanted, { text = "", file = null } = {}) {
  purpose = wanted;
  const [title, action, label, placeholder] = WORDING[purpose];
  byId("setup-title").textContent = title;
  byId("begin").textContent = action;
  byId("text-title").textContent = label;
  form.text.placeholder = placeholder;
  dialog.className = purpose;
  byId("opponent").disabled = purpose === "review";
  form.text.required = purpose === "review";
  form.way.value = settings.by_strength ? "strength" : "imitation";
  for (const name of ["elo", "rating", "temperature", "human"])
    form[name].value = settings[name] ?? "";
  byId("elo-shown").value = settings.elo;
  byId("chooser").hidden = byId("setup-error").hidden = true;
  dialog.showModal();
  form.text.value = text;
  if (purpose === "review") (text ? byId("begin") : form.text).focus();
  if (file) attempt((signal) => readFile(file, signal));
}

export function chooseAgain() {
  openSetup("review");
  attempt(async () => offerFile(await storedFile()));
}

export function chooseEarlier() {
  openSetup("review");
  offerChoice("Earlier games", earlier.map(listed), ({ game }) => {
    close();
    page.openGame(game);
  });
}

/** Run one step of opening a game. Closing the dialog, or another step, calls it off. */
async function attempt(step) {
  requests.abort();
  const { signal } = (requests = new AbortController());
  form.ariaBusy = "true";
  showText(byId("setup-error"), null);
  try {
    await step(signal);
  } catch (error) {
    if (signal.aborted) return;
    showText(byId("setup-error"), error.message);
    byId("setup-error").scrollIntoView({ block: "nearest" });
  }
  form.ariaBusy = "false";
}

function close() {
  requests.abort();
  form.ariaBusy = "false";
  dialog.close();
}

function checkSize(bytes) {
  if (bytes <= facts.max_file_bytes) return;
  throw new Error(`The text is over ${facts.max_file_bytes / 1e6} MB. Open a part of it.`);
}

async function readFile(file, signal) {
  checkSize(file.size);
  const { games } = await ask("games", file, signal);
  if (!games.length) throw new Error("The file has no game. Open a PGN file.");
  await openListed(games, signal);
}

async function readText(text, signal) {
  checkSize(text.length);
  const { games } = await ask("games", { text }, signal);
  await (games.length < 2 ? begin(text, null, signal) : openListed(games, signal));
}

async function openListed(games, signal) {
  if (games.length === 1) return begin(games[0].text, null, signal);
  await storeFile(games);
  showWaysBack(page.game);
  signal.throwIfAborted();
  offerFile(games);
}

function offerFile(games) {
  offerChoice("Choose a game", games, (game) =>
    attempt((signal) => begin(game.text, ownSide(game, games), signal)),
  );
}

function offerChoice(title, games, onPick) {
  dialog.className = "choosing";
  byId("setup-title").textContent = title;
  showChooser(games, onPick);
}

async function begin(text, ownColor, signal) {
  const { start, tree, turn, record } = await ask("paste", { text }, signal);
  const chosen = form.human.value === "turn" ? turn : form.human.value;
  const side = purpose === "play" ? chosen : null;
  if (side) keepSettings(settingsInForm());
  const fields = { start, tree, opponent: opponent(), orientation: side ?? ownColor ?? "white" };
  const reviewed = new Game({ ...fields, record });
  close();
  // A game that is over cannot be played on, so it opens as a review.
  const isOver = tree.length > 1 && (record.result !== "*" || record.is_disputed);
  if (!side || isOver) return page.openGame(reviewed);
  // The new game has tags of its own, so those that were pasted stay with an earlier game.
  if (Object.keys(record.tags).some((name) => !["FEN", "SetUp"].includes(name))) setAside(reviewed);
  page.openGame(new Game({ ...fields, side, human: side }));
}

function settingsInForm() {
  return {
    by_strength: form.way.value === "strength",
    elo: Number(byId("elo-shown").value),
    rating: form.rating.valueAsNumber || null,
    temperature: form.temperature.valueAsNumber,
    human: form.human.value,
  };
}

// The slider has no step of its own, which would round a strength from the command line.
function setStrength(elo) {
  form.way.value = "strength";
  form.elo.value = Math.round(elo / ELO_STEP) * ELO_STEP;
  byId("elo-shown").value = form.elo.value;
}

form.elo.oninput = () => setStrength(form.elo.valueAsNumber);
form.elo.onkeydown = (event) => {
  const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
  if (!steps) return;
  event.preventDefault();
  setStrength(form.elo.valueAsNumber + steps * ELO_STEP);
};
form.rating.oninput = form.temperature.oninput = () => (form.way.value = "imitation");

form.onsubmit = (event) => {
  event.preventDefault();
  attempt((signal) => readText(form.text.value, signal));
};
form.file.onchange = () => {
  const [file] = form.file.files;
  form.file.value = ""; // so that the same file can be opened again
  if (file) attempt((signal) => readFile(file, signal));
};
byId("pick-file").onclick = () => form.file.click();
byId("cancel").onclick = close;
dialog.oncancel = ({ target }) => target === dialog && close(); // the file picker's bubbles up
