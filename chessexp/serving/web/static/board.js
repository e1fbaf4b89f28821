// The chessground board: pieces, arrows and the choice of a promotion.

import { Chessground } from "./vendor/chessground/chessground.min.js";
import { MARKS } from "./words.js";

const FAINTEST_ARROW = 0.03; // rarer moves would only clutter the board

const squares = (move) => [move.slice(0, 2), move.slice(2, 4)];
const ROOK_SQUARES = { e1g1: "h1", e1c1: "a1", e8g8: "h8", e8c8: "a8" };

export class Board {
  #ground;
  #chooser;
  #moves = new Map(); // the move that each pair of squares stands for, but for promotions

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
    const { brushes } = this.#ground.state.drawable;
    Object.assign(brushes, {
      model: { key: "model", color: "#1f62b8", opacity: 1, lineWidth: 10 },
      stockfish: { key: "stockfish", color: "#e8590c", opacity: 1, lineWidth: 6 },
      better: { key: "better", color: "#15781b", opacity: 1, lineWidth: 11 },
    });
    // The colours of a PGN's own arrows, which are too faint as they come.
    for (const name of ["paleGreen", "paleRed", "paleBlue"]) brushes[name].opacity = 0.65;
    // Chessground remembers where the board is, and does not notice the page's layout moving it.
    const forgetBounds = () => this.#ground.state.dom.bounds.clear();
    element.addEventListener("pointerdown", forgetBounds, { capture: true });
  }

  /** The user may move the side `human`, or either side if that is null. */
  show(position, orientation, human) {
    this.#ground.set({
      fen: position.fen,
      orientation,
      turnColor: position.turn,
      check: position.check,
      lastMove: position.last_move ? squares(position.last_move) : undefined,
    });
    const color = human ?? position.turn;
    const dests = new Map();
    this.#moves.clear();
    for (const move of position.turn === color ? position.legal_moves : []) {
      const [from, to] = squares(move);
      const isKing = this.#ground.state.pieces.get(from).role === "king";
      for (const target of isKing && ROOK_SQUARES[move] ? [to, ROOK_SQUARES[move]] : [to]) {
        dests.set(from, [...new Set(dests.get(from)).add(target)]);
        if (move.length === 4) this.#moves.set(from + target, move);
      }
    }
    this.#ground.set({ movable: { color, dests } });
  }

  /** Accept no move until the next `show`: the pieces may no longer be where the game is. */
  freeze() {
    this.#chooser.hidden = true;
    this.#ground.set({ movable: { dests: new Map() } });
  }

  /**
   * Draw the model's candidates, thicker where likelier, and Stockfish's move over them.
   * A reviewed move that was a `mistake` gets its mark, and an arrow for the better move.
   * `shapes` are the PGN's own arrows and circles.
   */
  drawArrows(candidates, stockfishMove, mistake, shapes) {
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
    if (mistake) {
      const { judgement, best } = mistake.verdict;
      const label = { text: MARKS[judgement], fill: `var(--${judgement}-fill)` };
      arrows.push(arrow(best.move, { brush: "better" }), { orig: squares(mistake.move)[1], label });
    }
    this.#ground.setAutoShapes([...shapes, ...arrows]);
  }

  async #complete(from, to) {
    if (this.#moves.has(from + to)) return this.#moves.get(from + to);
    return this.askForPromotion(from + to);
  }

  /** Return the pawn's move with the piece that the user chooses, or null. */
  async askForPromotion(move) {
    const letter = await this.#askForPiece();
    return letter ? move + letter : null;
  }

  #askForPiece() {
    const chooser = this.#chooser;
    for (const piece of chooser.querySelectorAll("piece")) {
      piece.classList.remove("white", "black");
      piece.classList.add(this.#ground.state.movable.color);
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
