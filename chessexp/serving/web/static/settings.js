// The settings of the last game, which the browser keeps for the next.

import { facts } from "./dom.js";

// Those of the command line are part of the key, so that a server started with others gets them.
const STORAGE_KEY = `chessexp-settings-1 ${JSON.stringify([facts.name, facts.settings])}`;

export const settings = {
  ...facts.settings,
  human: "white",
  human_pace: false,
  ...JSON.parse(localStorage.getItem(STORAGE_KEY)),
};

export function keepSettings(changes) {
  localStorage.setItem(STORAGE_KEY, JSON.stringify(Object.assign(settings, changes)));
}

/** The fields that set up the model for one game. */
export function opponent() {
  const { by_strength, elo, rating, temperature } = settings;
  const seed = Math.floor(Math.random() * 2 ** 30);
  return by_strength && facts.has_strengths ? { elo, seed } : { rating, temperature, seed };
}

export function describeOpponent({ elo, rating, temperature }) {
  if (elo && facts.has_strengths) return `Strength ${elo}`;
  if (!facts.is_network) return null;
  return `${rating ? `Rating ${rating}` : "Any rating"}, temperature ${temperature ?? 0}`;
}
