// What a PGN says of a move: its comments, its marks (NAGs), `[%eval]` and its arrows.

const COMMAND = /\[%[^\][]*\]/g;
const BRUSHES = { G: "paleGreen", R: "paleRed", B: "paleBlue", Y: "yellow" };
const LAST_MOVE_NAG = 6; // the marks up to here judge the move, and the rest the position
const NAGS = {
  1: ["!", "good move"],
  2: ["?", "mistake"],
  3: ["!!", "brilliant move"],
  4: ["??", "blunder"],
  5: ["!?", "interesting move"],
  6: ["?!", "dubious move"],
  7: ["□", "only move"],
  10: ["=", "equal"],
  13: ["∞", "unclear"],
  14: ["⩲", "White is slightly better"],
  15: ["⩱", "Black is slightly better"],
  16: ["±", "White is better"],
  17: ["∓", "Black is better"],
  18: ["+−", "White is winning"],
  19: ["−+", "Black is winning"],
  22: ["⨀", "White is in zugzwang"],
  23: ["⨀", "Black is in zugzwang"],
  36: ["↑", "White has the initiative"],
  37: ["↑", "Black has the initiative"],
  40: ["→", "White attacks"],
  41: ["→", "Black attacks"],
  44: ["=∞", "White has compensation"],
  45: ["=∞", "Black has compensation"],
  132: ["⇆", "White has counterplay"],
  133: ["⇆", "Black has counterplay"],
  138: ["⊕", "White is in time trouble"],
  139: ["⊕", "Black is in time trouble"],
  140: ["∆", "with the idea"],
  142: ["⌓", "better is"],
  146: ["N", "novelty"],
};

const nagsOf = (node) => [...(node.nags ?? []), ...(node.starting_nags ?? [])];
const glyph = (nag) => NAGS[nag]?.[0] ?? `$${nag}`;
const commandsOf = (node) => (node.comments ?? []).join(" ");

/** Return the comments' words, without commands such as `[%clk 0:03:00]`. */
export const prose = (comments = []) =>
  comments.join(" ").replace(COMMAND, " ").replace(/\s+/g, " ").trim();

export const judgesMove = (node) => nagsOf(node).some((nag) => nag <= LAST_MOVE_NAG);

/** Return what follows the move's name, such as "!? ±". */
export const marksOf = (node) =>
  nagsOf(node)
    .map((nag, index) => (index === 0 && nag <= LAST_MOVE_NAG ? "" : " ") + glyph(nag))
    .join("");

export const meaningsOf = (node) =>
  nagsOf(node).map((nag) => [glyph(nag), NAGS[nag]?.[1]].filter(Boolean).join(" "));

/** Return the PGN's score for White, such as "+0.18" or "#-1", or undefined. */
export function evalOf(node) {
  const score = commandsOf(node).match(/\[%eval\s+(#?[-+]?[\d.]+)/)?.[1];
  return score > 0 && !score.startsWith("+") ? `+${score}` : score;
}

/** Return the arrows of `[%cal]` and the circles of `[%csl]`, as chessground takes them. */
export function shapesOf(node) {
  const lists = [...commandsOf(node).matchAll(/\[%c[as]l\s[^\][]*\]/g)].join(" ");
  const found = lists.matchAll(/([GRBY])([a-h][1-8])([a-h][1-8])?/g);
  return [...found].map(([, color, orig, dest]) => ({
    orig,
    dest: dest === orig ? undefined : dest,
    brush: BRUSHES[color],
  }));
}
