// The graph of the game: White's winning chances after each move, with the mistakes marked.

import { byId, element, redraw, showText } from "../dom.js";

const graph = byId("graph");

/** `onPick` gets the number of moves up to the place clicked. */
export function showGraph(game, review, onPick) {
  const plies = Math.max(1, game.reviewedLine.length);
  const chances = review.missing.stockfish ? forecastChances(review) : stockfishChances(review);
  const source = review.missing.stockfish ? "the model's forecast" : "Stockfish";
  byId("graph-title").textContent =
    `White's chances${game.studied ? " in this line" : ""}, by ${source}`;
  graph.parentNode.hidden = review.isDone && chances.length === 0;

  graph.querySelector("svg").setAttribute("viewBox", `0 0 ${plies} 100`);
  graph.querySelector(".white").setAttribute("d", area(chances, 100));
  graph.querySelector(".black").setAttribute("d", area(chances, 0));
  const mistakes = review.moves.filter(({ verdict }) => verdict?.judgement);
  redraw(byId("graph-marks"), [plies, mistakes], () => mistakes.map((move) => mark(move, plies)));
  const place = Math.min(game.shown, game.sharedWith(game.reviewedLine));
  byId("graph-cursor").style.left = `${(100 * place) / plies}%`;
  graph.onclick = ({ clientX }) => {
    const { left, width } = graph.getBoundingClientRect();
    onPick(Math.round((plies * (clientX - left)) / width));
  };

  const done = Math.floor((100 * review.moves.length) / plies);
  showText(byId("progress"), review.isDone ? null : `${done}% done`);
  byId("overview").ariaBusy = !review.isDone;
  const { model, stockfish } = review.missing;
  const reasons = [stockfish && `Stockfish cannot judge the moves. ${stockfish}`, model];
  showText(byId("missing"), reasons.filter(Boolean).join(" "));
}

function stockfishChances({ moves }) {
  const chances = [];
  moves.forEach(({ ply, verdict }) => {
    [chances[ply - 1], chances[ply]] = [verdict.win_percent_before, verdict.win_percent];
  });
  return chances;
}

function forecastChances({ moves }) {
  const chances = [];
  moves.forEach(({ ply, forecast }) => {
    if (forecast) chances[ply] = 100 * (forecast.white + forecast.draw / 2);
  });
  return chances;
}

/** Return the path between the chances and the height `edge`, wherever both ends of a move are known. */
function area(chances, edge) {
  const pieces = chances.map((now, ply) =>
    ply - 1 in chances
      ? `M${ply - 1} ${edge}V${100 - chances[ply - 1]}L${ply} ${100 - now}V${edge}Z`
      : "",
  );
  return pieces.join("");
}

function mark({ ply, san, verdict }, plies) {
  const dot = element("i", { title: `${san}: ${verdict.judgement}` });
  dot.dataset.judgement = verdict.judgement;
  Object.assign(dot.style, { left: `${(100 * ply) / plies}%`, bottom: `${verdict.win_percent}%` });
  return dot;
}
