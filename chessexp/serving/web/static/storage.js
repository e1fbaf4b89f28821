// What a tab keeps over a reload: the game on the board, the earlier ones, and a file's list.
//
// Games are in sessionStorage, so no other tab can touch them. A file's list is too large for that,
// so it is in IndexedDB, under a key that only this tab knows.

import { Game } from "./game.js";
import { upgrade } from "./migrations.js";

const [GAME, EARLIER, FILE] = ["chessexp-game-1", "chessexp-earlier-1", "chessexp-file-1"];
const MOST_EARLIER = 30;
const MOST_FILES = 8; // of all tabs; nothing tells the browser when a tab is closed for good

const read = (key) => JSON.parse(sessionStorage.getItem(key));

/** The games that were on the board before, the latest first. */
export const earlier = (read(EARLIER) ?? []).map((stored) => new Game(stored));

/** Return the stored `game` and which panels are `checked`, or null in a new tab. */
export function storedGame() {
  const stored = read(GAME);
  return stored && { ...stored, game: new Game(upgrade(stored.game)) };
}

export function storeGame(game, checked) {
  store(GAME, { game, checked });
}

/** Put a game that leaves the board among the earlier ones, and take out the one that `opens`. */
export function setAside(game, opens) {
  if (earlier.includes(opens)) earlier.splice(earlier.indexOf(opens), 1);
  if (game?.root.children.length) earlier.unshift(game);
  if (earlier.length > MOST_EARLIER) dropOldest();
  store(EARLIER, earlier);
}

/** The user's own games go after other people's, which have a PGN, and those in progress last. */
function dropOldest() {
  const oldest = (test) => earlier.slice(1).findLast(test);
  const dropped = oldest((game) => !game.side && !game.human) ?? oldest((game) => !game.isWaiting);
  earlier.splice(earlier.indexOf(dropped ?? earlier.at(-1)), 1);
}

/** When the storage is full, earlier games make room. */
function store(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch (error) {
    if (!earlier.length) throw error;
    dropOldest();
    if (key !== EARLIER) store(EARLIER, earlier);
    store(key, value);
  }
}

export const hasFile = () => read(FILE) !== null;

export async function storeFile(games) {
  const key = await withFiles((files) => {
    if (hasFile()) files.delete(read(FILE));
    files.getAllKeys().onsuccess = ({ target }) => {
      for (const old of target.result.slice(0, 1 - MOST_FILES)) files.delete(old);
    };
    return files.add(games);
  });
  store(FILE, key);
}

export async function storedFile() {
  const games = await withFiles((files) => files.get(read(FILE)));
  if (!games) throw new Error("The browser no longer has that file's games. Open it again.");
  return games;
}

/** Return the result of the request that `use` makes, once its transaction is complete. */
function withFiles(use) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("chessexp");
    opening.onupgradeneeded = () =>
      opening.result.createObjectStore("files", { autoIncrement: true });
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("files", "readwrite");
      const request = use(transaction.objectStore("files"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close(); // waits for the transaction
    };
  });
}
