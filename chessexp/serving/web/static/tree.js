// The tree of a game's moves. It is stored and sent as a flat list, so depth never nests the JSON.

/** A move with what the PGN says of it: `comments`, `starting_comments`, `nags` and `clock`. */
export class Node {
  parent = null;
  children = []; // the first continues the line, and the others are its variations
  ply = 0; // the number of moves from the root

  constructor(fields) {
    Object.assign(this, fields);
  }

  add(fields) {
    this.children.push(new Node({ ...fields, parent: this, ply: this.ply + 1 }));
    return this.children.at(-1);
  }

  remove() {
    this.parent.children = this.parent.children.filter((child) => child !== this);
  }

  /** The moves that lead here, ending with this one. */
  get path() {
    const nodes = [];
    for (let node = this; node.parent; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  /** The last move of the line that this one is in. */
  get last() {
    let node = this;
    while (node.children.length) [node] = node.children;
    return node;
  }

  /** Whether removing the move would lose nothing but the move. */
  get isBare() {
    return ![this.children, this.comments, this.starting_comments, this.nags].some(
      (x) => x?.length,
    );
  }

  /** Put the line to this move before all its alternatives. */
  promote() {
    for (const node of this.path) {
      node.remove();
      node.parent.children.unshift(node);
    }
  }
}

/** Return every node, each before its children. */
export function walk(root) {
  const [nodes, waiting] = [[], [root]];
  while (waiting.length) {
    nodes.push(waiting.pop());
    waiting.push(...nodes.at(-1).children.toReversed());
  }
  return nodes;
}

/** Return the nodes as plain data, in which `parent` is an index. */
export function flatten(nodes) {
  const indices = new Map(nodes.map((node, index) => [node, index]));
  return nodes.map(({ parent, children, ply, ...rest }) => ({
    ...rest,
    parent: indices.get(parent),
  }));
}

/** Undo `flatten`. The first node is the root. */
export function inflate([root = {}, ...rows]) {
  const nodes = [new Node({ ...root, parent: null })];
  for (const row of rows) nodes.push(nodes[row.parent].add(row));
  return nodes;
}
