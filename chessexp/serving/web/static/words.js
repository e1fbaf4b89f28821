// How colours, moves, tags, chances and times are written.

export const MARKS = { inaccuracy: "?!", mistake: "?", blunder: "??" };
export const CLAIMS = {
  avoid: "Stronger players avoid this",
  miss: "Stronger players miss this too",
  rare: "Rare at both ratings",
};

export const other = (color) => (color === "white" ? "black" : "white");
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
export const moveNumber = ({ number, color }) => `${number}${color === "white" ? "." : "…"}`;

/** Return a tag's value without the question marks that stand for what is unknown, or null. */
export const knownTag = (tag) => tag?.replace(/^[?.-]+$|(\.\?\?)+$/, "") || null;

export const percent = (fraction) =>
  fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;

/** With a decimal where the chance is small, so that 1.4% and 0.6% can be told apart. */
export function finePercent(fraction) {
  if (fraction >= 0.0995) return percent(fraction);
  return fraction < 0.0005 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`;
}

export function clockTime(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}
