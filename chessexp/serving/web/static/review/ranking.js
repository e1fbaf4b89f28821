// Which mistakes of a game to learn from, and in what order.

const MOST_LISTED = 5;
const LOSING = 30; // Win%; about 2.3 pawns down

const cost = ({ verdict }) => verdict.win_percent_lost;

/**
 * Return the mistakes to list: the costliest, the one that `isDecisive`, then the rest by cost.
 * `colorOf` gives a move's side, and `side` keeps only the mistakes of that one.
 */
export function rankMistakes(moves, colorOf, side, isComplete) {
  const mistakes = moves
    .filter((move) => move.verdict?.judgement && (!side || colorOf(move) === side))
    .sort((first, second) => cost(second) - cost(first));
  const decisive = isComplete && decisiveMove(moves, colorOf);
  const leading = mistakes.filter((move, rank) => rank === 0 || move === decisive);
  return [...new Set([...leading, ...mistakes])]
    .slice(0, MOST_LISTED)
    .map((move) => ({ ...move, isDecisive: move === decisive }));
}

/** Return the move that took its side into a lost position which it never left, if there is one. */
function decisiveMove(moves, colorOf) {
  if (!moves.length || !moves.every(({ verdict }) => verdict)) return null;
  const loser = moves.at(-1).verdict.win_percent < 50 ? "white" : "black";
  const isLost = (chances) => (loser === "white" ? chances : 100 - chances) < LOSING;
  if (!isLost(moves.at(-1).verdict.win_percent)) return null;
  const last = moves.findLast(({ verdict }) => !isLost(verdict.win_percent_before));
  return last && colorOf(last) === loser && isLost(last.verdict.win_percent) ? last : null;
}
