// The choice among the games of a PGN.

import { byId, element } from "./dom.js";

const PAGE_SIZE = 100;

/** Return the side of the player who is in every game, as in someone's export; else null. */
export function ownSide(game, games) {
  const isInAll = (name) =>
    name && games.every(({ white, black }) => [white, black].includes(name));
  return ["white", "black"].find((color) => isInAll(game[color])) ?? null;
}

export function showChooser(games, onPick) {
  const search = byId("game-search");
  const numbered = games.map((game, index) => ({ ...game, number: index + 1 }));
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
    const words = search.value.toLowerCase().split(/\s+/);
    found = numbered.filter((game) => {
      const text = `${title(game)} ${game.result} ${details(game)}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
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

function title(game) {
  const player = (color) => {
    const rating = game[`${color}_rating`];
    return `${game[color] ?? "Unknown"}${rating ? ` (${rating})` : ""}`;
  };
  return game.white || game.black
    ? `${player("white")} – ${player("black")}`
    : `Game ${game.number}`;
}

const details = ({ date, event, opening }) =>
  [date, event, opening || "no moves"].filter(Boolean).join(" · ");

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
