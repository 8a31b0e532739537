import { at, call } from "../api.js";
import { badge, count, dollars, empty, fill, h, heading, link, shortened } from "../dom.js";

/** @typedef {import("../api.js").Json} Span */

/** @type {(ms: number) => string} */
const duration = (ms) => (ms < 1000 ? `${ms} ms` : ms < 100_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`);

/** @type {(span: Span) => string} */
function totals({ duration_ms, requests, usage, cost }) {
  const parts = [duration(duration_ms), count(requests, "request"), count(usage.input_tokens + usage.output_tokens, "token")];
  return [...parts, ...(cost ? [dollars(cost)] : [])].join(" · ");
}

/** @type {(span: Span, turn: Span, depth: number) => HTMLElement[]} Each turn has a scale of its own. */
function rows(span, turn, depth) {
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(turn.duration_ms, 1)}%`;
  const bar = h("span", { class: `span ${span.kind}` });
  Object.assign(bar.style, { left: share(span.start_ms - turn.start_ms), width: share(span.duration_ms) });
  const isUsual = ["ok", "completed", "approved", "end", "tool_calls"].includes(span.status);
  const name = h("span", { class: "name" }, h("span", { class: "muted" }, `${span.kind === "request" ? "model" : span.kind} `), span.name, " ", !isUsual && badge(span.status));
  name.style.paddingLeft = `${depth}rem`;
  const part = (/** @type {string} */ label, /** @type {string} */ text) => text && h("div", {}, h("h3", {}, label), h("pre", { tabindex: 0 }, text));
  const own = h("details", {},
    h("summary", {}, name, h("span", { class: "track" }, bar), h("span", { class: "number muted" }, duration(span.duration_ms))),
    h("div", { class: "stack" }, span.requests > 0 && h("p", { class: "muted" }, totals(span)), part("Input", span.input), part("Output", span.output)));
  return [own, ...span.children.flatMap((/** @type {Span} */ child) => rows(child, turn, depth + 1))];
}

/** @type {import("../main.js").Page} */
export async function trace(main, id) {
  const tree = await call("GET", at`sessions/${id}/trace`, { query: { content: true } });
  const turns = tree.children.map((/** @type {Span} */ turn) => h("section", { class: "card waterfall" },
    h("div", { class: "row spread" },
      h("h2", {}, `Turn ${turn.name} `, badge(turn.status)), h("small", { class: "muted" }, totals(turn))),
    turn.input && h("p", { class: "muted" }, shortened(turn.input.split("\n\n<file name=")[0], 160)),
    ...turn.children.flatMap((/** @type {Span} */ span) => rows(span, turn, 0))));
  fill(main, heading("Trace", totals(tree), h("a", { class: "button", href: link("chat", id) }, "Open chat")), ...turns, turns.length === 0 && empty("Nothing has run yet"));
}
