// Which mistakes of a game to learn from, and in what order.

const MOST_LISTED = 5;
const LOSING = 30; // Win%; about 2.3 pawns down
const LEAST_DECISIVE = 10; // points of Win%; a smaller slip is only the last step of a slide

const cost = ({ verdict }) => verdict.win_percent_lost;

/**
 * Return the mistakes to list: those that decided the game, then the others, each group by cost.
 * `colorOf` gives a move's side, and `side` keeps only the mistakes of that one.
 */
export function rankMistakes(moves, colorOf, side, isComplete) {
  const decisive = isComplete ? decisiveMoves(moves, colorOf) : [];
  return moves
    .filter((move) => move.verdict?.judgement && (!side || colorOf(move) === side))
    .map((move) => ({ ...move, isDecisive: decisive.includes(move) }))
    .sort((first, second) => second.isDecisive - first.isDecisive || cost(second) - cost(first))
    .slice(0, MOST_LISTED);
}

/** Return the loser's moves into a lost position, and into a forced mate, that lasted to the end. */
function decisiveMoves(moves, colorOf) {
  if (!moves.length || !moves.every(({ verdict }) => verdict)) return [];
  const loser = moves.at(-1).verdict.win_percent < 50 ? "white" : "black";
  const isLost = ({ verdict: { win_percent } }) =>
    (loser === "white" ? win_percent : 100 - win_percent) < LOSING;
  const isMated = (move) => isLost(move) && /^(#|1-0|0-1)/.test(move.verdict.score);
  return [isLost, isMated]
    .map((holds) => moves[moves.findLastIndex((move) => !holds(move)) + 1])
    .filter((move) => move && colorOf(move) === loser && cost(move) >= LEAST_DECISIVE);
}
