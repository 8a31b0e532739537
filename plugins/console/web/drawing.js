// Draws a part of a graph: its entities repel each other, and its relations pull like springs.

import { h, shortened, svg } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */
/** @typedef {{x: number, y: number}} Point */

const REST = 150;
const ROUNDS = 300;
const RADIUS = 11;
const COLOURS = 6;

/** @type {(part: Json) => Map<string, Point>} The same part always gets the same places. */
function layOut({ entities, relations }) {
  /** @type {Map<string, Point>} */
  const places = new Map(entities.map((/** @type {Json} */ { id }, /** @type {number} */ at) =>
    [id, { x: REST * Math.sqrt(at) * Math.cos(at * 2.4), y: REST * Math.sqrt(at) * Math.sin(at * 2.4) }]));
  for (let round = ROUNDS; round > 0; round--) {
    const pushes = new Map([...places.values()].map((point) => [point, { x: -point.x * 0.1, y: -point.y * 0.5 }]));
    /** @type {(point: Point | undefined, from: Point | undefined, force: (distance: number) => number) => void} */
    const push = (point, from, force) => {
      const sum = point && pushes.get(point);
      if (!sum || !from || point === from) return;
      const distance = Math.hypot(point.x - from.x, point.y - from.y) || 1;
      sum.x += ((point.x - from.x) / distance) * force(distance);
      sum.y += ((point.y - from.y) / distance) * force(distance);
    };
    for (const one of pushes.keys()) for (const other of pushes.keys()) push(one, other, (distance) => REST ** 2 / distance / 1.5);
    for (const { from, to } of relations) {
      for (const [one, other] of [[from, to], [to, from]]) push(places.get(one), places.get(other), (distance) => -(distance ** 2) / REST);
    }
    for (const [point, { x, y }] of pushes) {
      const step = Math.min(1, round / 8 / (Math.hypot(x, y) || 1));
      [point.x, point.y] = [point.x + x * step, point.y + y * step];
    }
  }
  return places;
}

/** @type {(from: Point, to: Point, label: string, bend: number) => SVGElement} */
function arrow(from, to, label, bend) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  if (length === 0) {
    const d = `M${from.x - 6},${from.y - RADIUS} c-22,-36 34,-36 13,-2`;
    return svg("g", { class: "edge" }, svg("path", { d, "marker-end": "url(#tip)" }), svg("text", { x: from.x, y: from.y - 44 }, label));
  }
  const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
  const middle = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
  const d = `M${from.x},${from.y} Q${middle.x - dy * bend * 2},${middle.y + dx * bend * 2} ${to.x - dx * (RADIUS + 4)},${to.y - dy * (RADIUS + 4)}`;
  return svg("g", { class: "edge" }, svg("path", { d, "marker-end": "url(#tip)" }), svg("text", { x: middle.x - dy * bend, y: middle.y + dx * bend + 4 }, label));
}

/** @type {(part: Json, choose: (name: string) => void) => HTMLElement} */
export function drawing(part, choose) {
  const places = layOut(part);
  const place = (/** @type {string} */ id) => places.get(id) ?? { x: 0, y: 0 };
  const types = [...new Set(part.entities.map((/** @type {Json} */ entity) => entity.type ?? ""))].sort();
  const colour = (/** @type {unknown} */ type) => `hue${types.indexOf(type ?? "") % COLOURS}`;
  /** @type {Map<string, number>} How many relations each pair has so far. */
  const drawn = new Map();
  const edges = part.relations.map((/** @type {Json} */ { from, to, type }) => {
    const pair = JSON.stringify([from, to].sort());
    const earlier = drawn.get(pair) ?? 0;
    drawn.set(pair, earlier + 1);
    return arrow(place(from), place(to), shortened(type, 20), Math.ceil(earlier / 2) * 24 * (earlier % 2 ? 1 : -1) * (from < to ? 1 : -1));
  });
  const nodes = part.entities.map((/** @type {Json} */ { id, name, type }) => svg("g", {
    class: `node ${colour(type)} ${part.matched.includes(id) ? "matched" : ""}`,
    transform: `translate(${place(id).x} ${place(id).y})`,
    tabindex: 0,
    role: "button",
    "aria-label": `Explore ${name}`,
    click: () => choose(name),
    keydown: (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), choose(name)),
  }, svg("title", {}, name), svg("circle", { r: RADIUS }), svg("text", { y: RADIUS + 17 }, shortened(name, 24))));
  const [[left, width], [top, height]] = /** @type {const} */ ([["x", 100], ["y", 60]]).map(([axis, margin]) => {
    const all = [...places.values()].map((point) => point[axis]);
    return [Math.min(...all) - margin, Math.max(...all) - Math.min(...all) + 2 * margin];
  });
  const tip = svg("marker", { id: "tip", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, svg("path", { d: "M0,0 8,4 0,8z" }));
  const picture = svg("svg", { viewBox: `${left} ${top} ${width} ${height}`, role: "group", "aria-label": "The graph" }, tip, ...edges, ...nodes);
  // It scrolls sooner than shrink until its names can't be read.
  Object.assign(picture.style, { maxWidth: `${width * 1.1}px`, minWidth: `${width * 0.75}px` });
  return h("figure", { class: "card drawing" }, h("div", { class: "scroll" }, picture),
    h("figcaption", { class: "row" }, ...types.filter(Boolean).map((type) => h("span", { class: `key ${colour(type)}` }, String(type)))));
}
