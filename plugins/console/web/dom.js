// Builds elements. Text only ever becomes a text node, so nothing that a user, a model or an API wrote is markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of its name.
 * @param {Child[]} children
 * @returns {E}
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children They take the place of its own.
 * @returns {E}
 */
export function fill(element, ...children) {
  const present = children.filter((child) => child !== null && child !== undefined && child !== false);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @type {(title: string, about: string, ...actions: Child[]) => HTMLElement} */
export const heading = (title, about, ...actions) =>
  h("header", { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), about && h("p", { class: "muted" }, about)),
    h("div", { class: "row" }, ...actions));

/** @type {(label: string, control: HTMLElement, hint?: string) => HTMLElement} */
export const field = (label, control, hint) =>
  h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", { class: "muted" }, ...sentence(hint)));

/** @type {(title: string, hint?: string) => HTMLElement} */
export const empty = (title, hint) => h("div", { class: "empty" }, h("strong", {}, title), hint && h("p", {}, hint));

const TONES = {
  good: ["ok", "completed", "active", "executable", "approved"],
  wary: ["running", "awaiting_approval", "awaiting_answer", "callable", "limit", "waiting"],
  bad: ["error", "failed", "invalid", "denied", "blocked"],
};

/** @type {(word: string, label?: string) => HTMLElement} */
export function badge(word, label = word.replaceAll("_", " ")) {
  const tone = Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "";
  return h("span", { class: `badge ${tone}` }, label);
}

/**
 * On a phone each row becomes a card, whose cells are labelled by their headings.
 * @type {(headings: string[], rows: Child[][]) => HTMLElement}
 */
export function table(headings, rows) {
  const cell = (/** @type {Child} */ value, /** @type {number} */ at) =>
    h("td", { "data-label": headings[at], class: typeof value === "number" ? "number" : undefined },
      typeof value === "number" ? value.toLocaleString() : value);
  const head = headings.map((text, at) =>
    h("th", { scope: "col", class: typeof rows[0]?.[at] === "number" ? "number" : undefined },
      text || h("span", { class: "unseen" }, "Actions")));
  return h("table", { class: "list" }, h("thead", {}, h("tr", {}, ...head)),
    h("tbody", {}, ...rows.map((row) => h("tr", {}, ...row.map(cell)))));
}

/** @type {(text: string) => Child[]} One of the server's messages, which have names in backquotes. */
export const sentence = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @type {(error: any) => HTMLElement} */
export const failure = (error) =>
  h("div", { class: "notice bad", role: "alert" }, h("strong", {}, ...sentence(String(error.message ?? error))),
    error.place && h("p", {}, `at ${error.place}`), error.remedy && h("p", {}, ...sentence(error.remedy)));

/** @type {(text: string, ...more: Child[]) => HTMLElement} */
export const success = (text, ...more) => h("div", { class: "notice good", role: "status" }, h("strong", {}, text), ...more);

/**
 * A listener that runs `work` once at a time, and shows a failure in `outlet`.
 * @type {(outlet: Element, work: () => Promise<unknown>) => (event: Event) => Promise<void>}
 */
export const guarded = (outlet, work) => async (event) => {
  event.preventDefault();
  const source = /** @type {HTMLElement} */ (event.currentTarget);
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  fill(outlet);
  try {
    await work();
  } catch (error) {
    fill(outlet, failure(error));
    outlet.scrollIntoView({ block: "nearest" });
  } finally {
    source.ariaBusy = null;
  }
};

/** @type {(...children: Child[]) => HTMLDialogElement} */
export function modal(...children) {
  const dialog = h("dialog", {}, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.ariaLabel = dialog.querySelector("h2")?.textContent ?? "";
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A button that asks first, since `work` can't be undone.
 * @type {(verb: string, what: string, warning: string, work: () => Promise<unknown>) => HTMLElement}
 */
export const destroyer = (verb, what, warning, work) =>
  h("button", { type: "button", class: "quiet danger", "aria-label": `${verb} ${what}`, click() {
    const outlet = h("div");
    const dialog = modal(h("h2", {}, `${verb} ${what}?`), h("p", { class: "muted" }, warning), outlet,
      h("div", { class: "row end" },
        h("button", { autofocus: true, click: () => dialog.close() }, "Keep"),
        h("button", { class: "primary danger", click: guarded(outlet, () => work().then(() => dialog.close())) }, verb)));
  } }, verb);

/** @type {(iso: string) => HTMLElement} */
export const time = (iso) =>
  h("time", { datetime: iso }, new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));

/** @type {(number: number, noun: string, plural?: string) => string} */
export const count = (number, noun, plural = `${noun}s`) => `${number.toLocaleString()} ${number === 1 ? noun : plural}`;

/** @type {(amount: number) => string} */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 1 ? 4 : 2)}`;

/** @type {(text: string, most: number) => string} */
export const shortened = (text, most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

/** @type {(page: string, ...parts: string[]) => string} */
export const link = (page, ...parts) => ["#", page, ...parts.map(encodeURIComponent)].join("/");
