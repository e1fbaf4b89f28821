// The choice among the games of a PGN, or among those that were on the board before.

import { byId, element } from "./dom.js";
import { nameOf } from "./players.js";
import { knownTag, moveNumber } from "./words.js";

const PAGE_SIZE = 100;

/** Return the side of the player who is in every game, as in someone's export; else null. */
export function ownSide(game, games) {
  const isInAll = (name) =>
    name && games.every(({ white, black }) => [white, black].includes(name));
  return ["white", "black"].find((color) => isInAll(game[color])) ?? null;
}

/** Return an earlier game of this tab in the shape in which the server lists a file's. */
export function listed(game) {
  const { tags = {}, white_rating, black_rating } = game.record ?? {};
  const last = game.end.parent && `to ${moveNumber(game.placeOf(game.end))} ${game.end.san}`;
  return {
    game,
    tags,
    white: nameOf(game, "white", game.side),
    black: nameOf(game, "black", game.side),
    white_rating,
    black_rating,
    result: game.isWaiting ? "In progress" : game.result,
    date: knownTag(tags.Date),
    event: knownTag(tags.Event),
    opening: last,
  };
}

export function showChooser(games, onPick) {
  const search = byId("game-search");
  const numbered = games.map((game, index) => ({ ...game, number: index + 1 }));
  for (const game of numbered) {
    game.words = folded([title(game), game.result, details(game), ...Object.values(game.tags)]);
  }
  let found = [];

  function showMore() {
    const from = byId("games").childElementCount;
    const rows = found.slice(from, from + PAGE_SIZE).map((game) => row(game, onPick));
    byId("games").append(...rows);
    byId("more-games").hidden = from + rows.length === found.length;
    byId("games-note").textContent = `${from + rows.length} of ${games.length} games`;
    if (from) rows[0].firstChild.focus();
  }

  search.oninput = () => {
    const words = folded([search.value]).split(/\s+/);
    found = numbered.filter((game) => words.every((word) => game.words.includes(word)));
    byId("games").replaceChildren();
    showMore();
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (found.length) onPick(found[0]);
  };
  byId("more-games").onclick = showMore;
  byId("chooser").hidden = false;
  search.value = "";
  search.oninput();
  search.focus();
}

/** Neither case nor accents count in a search, so "grunfeld" finds the Grünfeld. */
const folded = (texts) => texts.join(" ").normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function title(game) {
  const player = (color) => {
    const rating = game[`${color}_rating`];
    return `${game[color] ?? "Unknown"}${rating ? ` (${rating})` : ""}`;
  };
  return game.white || game.black || game.white_rating || game.black_rating
    ? `${player("white")} – ${player("black")}`
    : `Game ${game.number}`;
}

const details = ({ date, event, tags, opening }) =>
  [date, event, knownTag(tags.Opening), opening || "no moves"].filter(Boolean).join(" · ");

function row(game, onPick) {
  const button = element(
    "button",
    { type: "button", onclick: () => onPick(game) },
    element("b", {}, title(game)),
    element("span", {}, game.result),
    element("span", { className: "note" }, details(game)),
  );
  return element("li", {}, button);
}
