// The review of a draft: which operations become tools, and how they learn who calls.

import { call } from "./api.js";
import { count, field, fill, guarded, h, sentence } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

/** @type {(operation: Json) => HTMLElement} */
export const summary = ({ name, method, path, description = "" }) =>
  h("span", { class: "operation" },
    h("span", {}, h("strong", {}, name), " ", h("span", { class: "muted" }, description.split("\n")[0])),
    h("code", {}, h("b", { class: method === "GET" ? "reads" : "changes" }, method), ` ${path}`));

/** @type {(operation: Json) => {operation: Json, picked: HTMLInputElement, asks: HTMLInputElement, row: HTMLElement}} */
function line(operation) {
  const picked = h("input", { type: "checkbox" });
  const asks = h("input", { type: "checkbox", checked: operation.changesData, "aria-label": `${operation.name} asks for approval` });
  const row = h("li", {}, h("label", { class: "check" }, picked, summary(operation)), operation.changesData && h("label", { class: "check muted" }, asks, "asks first"));
  return { operation, picked, asks, row };
}

/** @type {(draft: Json, known: Json[], done: (api?: Json) => Promise<void>) => HTMLElement} */
export function review({ draftId, api, skipped }, known, done) {
  /** @type {ReturnType<typeof line>[]} */
  const lines = api.operations.map(line);
  const drafted = api.operations.find((/** @type {Json} */ it) => it.auth.token)?.auth.token;
  const name = h("input", { required: true, value: api.name });
  const target = h("input", { required: true, type: "url", value: api.target, placeholder: "https://erp.example.com" });
  const key = h("input", { placeholder: "as the name" });
  const place = h("select", {}, h("option", { value: "" }, drafted ? `As drafted: ${drafted.in} ${drafted.name}` : "No token is sent"),
    ...["header", "query", "cookie"].map((value) => h("option", { value }, `In a ${value}`)));
  const [tokenName, prefix] = [h("input", { value: "Authorization" }), h("input", { value: "Bearer" })];
  const custom = h("div", { class: "pair", hidden: true }, field("Its name", tokenName), field("Word before the token", prefix));
  const filter = h("input", { type: "search", placeholder: "Filter by name, path or tag", "aria-label": "Filter operations" });
  const [outlet, confirm] = [h("div"), h("button", { class: "primary" })];
  const warning = h("div", { class: "notice wary", role: "status" });
  const warn = () => {
    const old = known.find((other) => other.name === name.value.trim());
    fill(warning, old && `This replaces ${count(old.operations.length, "operation")} at ${old.target}. To keep those, choose another name.`);
  };
  const picked = () => lines.filter((it) => it.picked.checked);
  const tally = () => (fill(confirm, `Confirm ${count(picked().length, "operation")}`).disabled = picked().length === 0);
  /** @type {(label: string, wanted: (operation: Json) => boolean) => HTMLElement} It acts on those that the filter shows. */
  const chooser = (label, wanted) => h("button", { type: "button", click() {
    for (const it of lines.filter(({ row }) => !row.hidden)) it.picked.checked = wanted(it.operation);
    tally();
  } }, label);

  place.addEventListener("change", () => {
    custom.hidden = !place.value;
    [tokenName.value, prefix.value] = place.value === "header" ? ["Authorization", "Bearer"] : ["token", ""];
  });
  filter.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  filter.addEventListener("input", () => {
    for (const { operation: { name: own, method, path, tags = [] }, row } of lines) {
      row.hidden = ![own, method, path, ...tags].join(" ").toLowerCase().includes(filter.value.trim().toLowerCase());
    }
  });
  const submit = guarded(outlet, async () => {
    const token = place.value ? { in: place.value, name: tokenName.value.trim(), prefix: prefix.value.trim().replace(/\w$/, "$& ") } : undefined;
    const body = {
      draftId, token, name: name.value.trim(), target: target.value.trim(), credentialKey: key.value.trim() || undefined,
      operations: picked().map((it) => it.operation.name),
      readOnly: picked().filter((it) => !it.asks.checked).map((it) => it.operation.name),
    };
    await done(await call("POST", "project-discovery/confirm", { body }));
  });
  name.addEventListener("input", warn);
  warn();
  tally();
  return h("form", { class: "stack review", submit, change: tally },
    h("h2", { tabindex: -1 }, `Review ${count(lines.length, "operation")}`),
    h("div", { class: "card stack" },
      h("div", { class: "pair" }, field("Name", name), field("Target", target, api.basePath && `With no path, ${api.basePath} is added.`)),
      h("div", { class: "pair" }, field("The caller's token", place), field("Credential key", key, "Its key in context.credentials.")), custom),
    skipped.length > 0 && h("details", { class: "notice wary" }, h("summary", {}, `${count(skipped.length, "operation")} can't be used`),
      h("ul", {}, ...skipped.map((/** @type {Json} */ it) => h("li", {}, h("code", {}, it.operation), ": ", ...sentence(it.reason))))),
    h("div", { class: "line" }, filter, chooser("Pick all", () => true), chooser("Pick reads", (it) => !it.changesData), chooser("Pick none", () => false)),
    h("ul", { class: "card operations" }, ...lines.map(({ row }) => row)),
    h("div", { class: "footer stack" }, warning, outlet, h("div", { class: "row end" }, h("button", { type: "button", click: () => done() }, "Discard"), confirm)));
}
