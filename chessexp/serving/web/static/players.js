// Who is playing: the line at the top of the page, and the names above and below the board.

import { byId, facts, showText } from "./dom.js";
import { describeOpponent } from "./settings.js";
import { capitalised, clockTime, other } from "./words.js";

const known = (tag) => tag?.replace(/^[?.-]+$|(\.\?\?)+$/, "") || null;

/** The rating that a review goes by: the player's, else the opponent's, else an assumed one. */
export const ratingOf = (record, color) =>
  record[`${color}_rating`] ?? record[`${other(color)}_rating`] ?? facts.assumed_rating;

export function showPlayers(game) {
  const { tags, result } = game.record ?? {};
  const about = tags && [
    known(tags.Event),
    known(tags.Date ?? tags.UTCDate),
    result === "*" ? null : result,
  ];
  showText(byId("game-title"), about && ["Review", ...about].filter(Boolean).join(" · "));
  byId("against").hidden = Boolean(about);
  showPlayer(byId("top-player"), other(game.orientation), game);
  showPlayer(byId("bottom-player"), game.orientation, game);
}

function showPlayer(strip, color, game) {
  const part = (name) => strip.querySelector(`.${name}`);
  const { human } = game.line;
  const side = capitalised(color);
  strip.dataset.color = color;
  strip.querySelector("piece").className = `pawn ${color}`;
  part("rating").hidden = Boolean(human);
  showText(part("settings"), human === other(color) ? describeOpponent(game.opponent) : null);
  showText(part("clock"), human || !game.isOnMain ? null : clock(game, color));
  if (human) {
    part("name").textContent = human === color ? "You" : facts.name;
    return;
  }
  part("name").textContent = known(game.record.tags[side]) ?? side;
  Object.assign(part("rating"), {
    ariaLabel: `${side}'s rating`,
    title: "The rating that the review goes by",
    placeholder: `${ratingOf(game.record, color)}?`,
  });
  if (document.activeElement !== part("rating")) {
    part("rating").value = game.record[`${color}_rating`] ?? "";
  }
}

function clock(game, color) {
  const seconds = game.record.clocks[game.shown + (game.colorOf(game.shown) === color ? 0 : 1)];
  return typeof seconds === "number" ? clockTime(seconds) : null;
}
