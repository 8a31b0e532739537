// The cards by which the person approves a call or answers a question.

import { at, call, caller } from "./api.js";
import { field, guarded, h } from "./dom.js";
import { markdown } from "./markdown.js";
import { argumentList, diff } from "./transcript.js";

/** @typedef {import("./api.js").Json} Json */

/** @type {(path: string, body: Json) => Promise<Json>} */
const reply = (path, body) => call("POST", path, { body: { ...body, context: { outputMode: "background", credentials: caller.credentials } } });

/** @type {(approval: Json) => HTMLElement} */
export function approvalCard({ id, tool, about, arguments: values, rules, diff: change }) {
  const outlet = h("div");
  const reason = h("input", { placeholder: "If you deny it, say why (optional)", "aria-label": "Why you deny it" });
  /** @type {(label: string, decision: string, look?: string) => HTMLElement} */
  const choice = (label, decision, look) =>
    h("button", { class: look, click: guarded(outlet, () => reply(at`approvals/${id}`, { decision, reason: reason.value })) }, label);
  // The card takes the focus, and not a button, so that a key meant for the message approves nothing.
  return h("section", { class: "card asking stack", tabindex: -1, "aria-label": `${tool} needs approval` },
    h("h2", {}, "Allow ", h("code", {}, tool), "?"),
    !change && about && h("p", { class: "muted passage" }, about),
    change ? diff(change) : argumentList(values),
    h("div", { class: "row" },
      choice("Allow once", "once", "primary"),
      rules.length > 0 && Object.assign(choice("For this session", "session"), { title: rules.join(", ") }),
      choice("Deny", "deny", "danger")),
    reason,
    outlet);
}

/** @type {(question: Json) => HTMLElement} */
export function questionCard({ id, text, detail, choices, multiple, open }) {
  const outlet = h("div");
  /** @type {HTMLInputElement[]} */
  const boxes = choices.map(() => h("input", { type: multiple ? "checkbox" : "radio", name: "choice" }));
  const written = h("input");
  const answer = () => ({ chosen: boxes.flatMap((box, index) => (box.checked ? [index] : [])), text: written.value });
  return h("form", { class: "card asking stack", tabindex: -1, "aria-label": "A question", submit: guarded(outlet, () => reply(at`questions/${id}`, answer())) },
    h("h2", {}, text),
    detail && h("div", { class: "prose" }, ...markdown(detail)),
    ...boxes.map((box, index) => h("label", { class: "check" }, box, choices[index])),
    open && field(choices.length > 0 ? "Or in your own words" : "Your answer", written),
    h("div", { class: "row" },
      h("button", { class: "primary" }, "Answer"),
      h("button", { type: "button", click: guarded(outlet, () => reply(at`questions/${id}`, {})) }, "Skip")),
    outlet);
}
