// Games that earlier releases stored in a tab, as today's `Game` takes them.

import { Node, flatten, walk } from "./tree.js";
import { capitalised, clockTime } from "./words.js";

export function upgrade(stored) {
  if (stored.tree) return stored;
  return fromLines(stored.lines ? stored : fromMoves(stored));
}

/** The first shape had one list of moves, with the model's settings beside it. */
function fromMoves({ start = null, moves = [], human = "white", ...opponent }) {
  const lines = [{ moves, human, history: [] }];
  return { start, opponent, orientation: human, lines, current: 0, shown: moves.length };
}

/** The second had `lines`, each with every move from the start, and the main line's comments. */
function fromLines({ lines, current, invited, ...fields }) {
  const { record } = fields;
  const root = new Node();
  const tips = lines.map(({ moves, human, history }, number) =>
    moves.reduce(
      (node, move, index) =>
        node.children.find((child) => child.move === move) ??
        node.add({ move, san: history[index]?.san, human: number ? human : null, isAdded: true }),
      root,
    ),
  );
  for (const node of record ? [root, ...tips[0].path] : []) {
    node.clock = node.ply ? record.clocks[node.ply + 1] : null;
    const clock = typeof node.clock === "number" && `[%clk ${pgnTime(node.clock)}]`;
    node.comments = [record.comments[node.ply], clock].filter(Boolean);
  }
  if (!record && lines[0].result !== "*") tips[0].result = lines[0].result;
  const isOwn = invited && record.tags[capitalised(invited)] === "You";
  const nodes = walk(root);
  return {
    ...fields,
    tree: flatten(nodes),
    end: nodes.indexOf(tips[0]),
    tip: nodes.indexOf(tips[current]),
    side: isOwn ? invited : lines[0].human,
    human: lines[current].human,
  };
}

function pgnTime(seconds) {
  const [whole, fraction] = [clockTime(seconds), String(seconds).match(/\.\d{1,3}/)?.[0] ?? ""];
  return (seconds < 3600 ? `0:${whole.padStart(5, "0")}` : whole) + fraction;
}
