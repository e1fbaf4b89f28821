// The chessground board: pieces, arrows and the choice of a promotion.

import { Chessground } from "./vendor/chessground/chessground.min.js";

const FAINTEST_ARROW = 0.03; // rarer moves would only clutter the board

const squares = (move) => [move.slice(0, 2), move.slice(2, 4)];

export class Board {
  #ground;
  #chooser;
  #legalMoves = [];

  /** `onMove` gets the user's move in UCI notation, or null if a promotion was called off. */
  constructor(element, chooser, onMove) {
    this.#chooser = chooser;
    this.#ground = Chessground(element, {
      animation: { enabled: !matchMedia("(prefers-reduced-motion: reduce)").matches },
      premovable: { enabled: false },
      movable: {
        free: false,
        events: { after: async (from, to) => onMove(await this.#complete(from, to)) },
      },
    });
    Object.assign(this.#ground.state.drawable.brushes, {
      model: { key: "model", color: "#1f62b8", opacity: 1, lineWidth: 10 },
      stockfish: { key: "stockfish", color: "#e8590c", opacity: 1, lineWidth: 6 },
    });
  }

  show(position, human) {
    this.#legalMoves = position.turn === human ? position.legal_moves : [];
    const dests = new Map();
    for (const [from, to] of this.#legalMoves.map(squares)) {
      dests.set(from, [...new Set(dests.get(from)).add(to)]);
    }
    this.#ground.set({
      fen: position.fen,
      orientation: human,
      turnColor: position.turn,
      check: position.check,
      lastMove: position.last_move ? squares(position.last_move) : undefined,
      movable: { color: human, dests },
    });
  }

  /** Accept no move until the next `show`: the pieces may no longer be where the game is. */
  freeze() {
    this.#chooser.hidden = true;
    this.#ground.set({ movable: { dests: new Map() } });
  }

  /** Draw the model's candidates, thicker where likelier, and Stockfish's move over them. */
  drawArrows(candidates, stockfishMove) {
    const arrow = (move, style) => {
      const [orig, dest] = squares(move);
      return { orig, dest, ...style };
    };
    const arrows = candidates
      .filter(({ probability }, rank) => rank === 0 || probability >= FAINTEST_ARROW)
      .map(({ move, probability }) =>
        arrow(move, {
          brush: "model",
          modifiers: { lineWidth: Math.round(2 + 14 * Math.sqrt(probability)) },
        }),
      );
    if (stockfishMove) arrows.push(arrow(stockfishMove, { brush: "stockfish" }));
    this.#ground.setAutoShapes(arrows);
  }

  async #complete(from, to) {
    if (this.#legalMoves.includes(from + to)) return from + to;
    const letter = await this.#askForPromotion();
    return letter ? from + to + letter : null;
  }

  #askForPromotion() {
    const chooser = this.#chooser;
    for (const piece of chooser.querySelectorAll("piece")) {
      piece.classList.remove("white", "black");
      piece.classList.add(this.#ground.state.orientation);
    }
    chooser.hidden = false;
    chooser.querySelector("button").focus();
    return new Promise((resolve) => {
      chooser.onclick = (event) => resolve(event.target.closest("button")?.value);
      chooser.onkeydown = (event) => {
        if (event.key === "Escape") resolve(null);
      };
    });
  }
}
