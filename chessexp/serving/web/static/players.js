// Who is playing: the line at the top of the page, the names by the board, and the PGN's tags.

import { byId, element, facts, redraw, showText } from "./dom.js";
import { describeOpponent } from "./settings.js";
import { capitalised, clockTime, knownTag, other } from "./words.js";

/** The rating that a review goes by: the player's, else the opponent's, else an assumed one. */
export const ratingOf = (record, color) =>
  record[`${color}_rating`] ?? record[`${other(color)}_rating`] ?? facts.assumed_rating;

/** `human` is the user's side, or null in a game of other people. */
export function nameOf(game, color, human) {
  if (human) return human === color ? "You" : facts.name;
  return knownTag(game.record.tags[capitalised(color)]) ?? capitalised(color);
}

export function showPlayers(game) {
  const tags = game.record?.tags;
  const about = tags && [
    knownTag(tags.Event),
    knownTag(tags.Date ?? tags.UTCDate),
    game.result === "*" ? null : game.result,
  ];
  showText(byId("game-title"), about && ["Review", ...about].filter(Boolean).join(" · "));
  byId("against").hidden = Boolean(about);
  showPlayer(byId("top-player"), other(game.orientation), game);
  showPlayer(byId("bottom-player"), game.orientation, game);
  showTags(Object.entries(tags ?? {}));
}

function showPlayer(strip, color, game) {
  const part = (name) => strip.querySelector(`.${name}`);
  const { human } = game;
  strip.dataset.color = color;
  strip.querySelector("piece").className = `pawn ${color}`;
  part("name").textContent = nameOf(game, color, human ?? game.side);
  part("rating").hidden = Boolean(human);
  showText(part("settings"), human === other(color) ? describeOpponent(game.opponent) : null);
  showText(part("clock"), human ? null : clock(game, color));
  if (human) return;
  Object.assign(part("rating"), {
    ariaLabel: `${capitalised(color)}'s rating`,
    title: "The rating that the review goes by",
    placeholder: `${ratingOf(game.record, color)}?`,
  });
  if (document.activeElement !== part("rating")) {
    part("rating").value = game.record[`${color}_rating`] ?? "";
  }
}

function clock(game, color) {
  if (!game.isInMain(game.node) && game.node.clock === undefined) return null;
  const index = game.shown + (game.colorOf(game.shown) === color ? 0 : 1);
  const seconds = game.clocksOf(game.line)[index];
  return typeof seconds === "number" ? clockTime(seconds) : null;
}

function showTags(tags) {
  byId("tags").hidden = !tags.length;
  byId("tags-title").textContent = `Tags (${tags.length})`;
  redraw(byId("tag-list"), tags, () =>
    tags.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}
