// A session's events as a conversation.

import { parse } from "./api.js";
import { badge, failure, fill, h, shortened } from "./dom.js";
import { markdown } from "./markdown.js";

/** @typedef {import("./api.js").Json} Json */

/** A text that the person did not see is no part of what they approve, so these are written out. */
const UNSEEN = /(?![\u200c\u200d])\p{Cf}/gu;
const ATTACHED = /^\n\n(?:.*\n)?<file name=(".*")>\n/;
/** @type {Record<string, string>} */
const ENDINGS = { cancelled: "Stopped.", interrupted: "The server stopped during this turn. Send a message to go on." };

/** @type {(text: string) => string} */
const visible = (text) => text.replace(UNSEEN, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);

/** @type {(text: string) => HTMLElement} */
export function diff(text) {
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const kind = (/** @type {string} */ line, /** @type {number} */ at) => (at < 2 && /^(---|\+\+\+) /.test(line) ? "hunk" : kinds[line[0]]);
  const lines = visible(text).trimEnd().split("\n");
  return h("pre", { class: "diff", tabindex: 0 }, ...lines.map((line, at) => h("span", { class: kind(line, at) }, `${line}\n`)));
}

/** @type {(values: Json) => HTMLElement | false} */
export const argumentList = (values) =>
  Object.keys(values).length > 0 && h("dl", {}, ...Object.entries(values).flatMap(([name, value]) => [
    h("dt", {}, visible(name)),
    h("dd", {}, visible(typeof value === "string" ? value : JSON.stringify(value, null, 2))),
  ]));

/** @type {(part: Json) => HTMLElement} */
function userPart(part) {
  if (part.type === "media" && part.media_type.startsWith("image/")) {
    return h("img", { src: `data:${part.media_type};base64,${part.data}`, alt: part.name ?? "An attached image" });
  }
  const quoted = ATTACHED.exec(part.text ?? "")?.[1];
  if (part.type === "text" && !quoted) return h("p", {}, part.text);
  try {
    return h("span", { class: "chip" }, quoted ? JSON.parse(quoted) : (part.name ?? "A file"));
  } catch {
    return h("p", {}, part.text);
  }
}

export class Transcript {
  element = h("div", { class: "transcript", role: "log", "aria-label": "Conversation" });
  /** @type {Map<string, HTMLDetailsElement>} Each call's card, by its id. */
  #cards = new Map();
  /** @type {Map<string, Json>} */
  #arguments = new Map();
  /** @type {HTMLElement | null} The message that the model is writing. */
  #draft = null;
  #text = "";
  #frame = 0;

  /** @param {Json} event */
  add({ type, data = {}, message }) {
    if (type === "assistant/delta" && !data.reasoning) this.#write(data.offset === 0 ? data.text : this.#text + data.text);
    else if (type === "assistant/message") this.#answered(message.parts);
    else if (type === "user/message" && !message.source) this.element.append(h("div", { class: "said" }, ...message.parts.map(userPart)));
    else if (type === "tool/call") this.#called(data);
    else if (type === "tool/result") this.#finished(data, message.parts[0].text);
    else if (type === "approval/requested") this.#mark(data.call, "awaiting_approval", "needs approval");
    else if (["turn/end", "request/error", "llm/retry", "llm/failover"].includes(type)) this.#settle("");
    if (type === "turn/end" && data.status !== "completed") this.ended(data);
  }

  /** @param {Json} ending */
  ended({ status, error }) {
    for (const id of this.#cards.keys()) this.#mark(id, "interrupted");
    this.element.append(error ? failure(error) : h("p", { class: "aside" }, ENDINGS[status] ?? status));
  }

  /** @param {string} text */
  #write(text) {
    this.#text = text;
    this.#draft ??= this.element.appendChild(h("div", { class: "prose", "aria-busy": "true" }));
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      if (this.#draft) fill(this.#draft, ...markdown(this.#text));
    });
  }

  /** @param {string} text What takes the draft's place. */
  #settle(text) {
    this.#draft?.remove();
    [this.#draft, this.#text] = [null, ""];
    if (text.trim()) this.element.append(h("div", { class: "prose" }, ...markdown(text)));
  }

  /** @param {Json[]} parts */
  #answered(parts) {
    this.#settle(parts.filter((part) => part.type === "text").map((part) => part.text).join(""));
    for (const call of parts.filter((part) => part.type === "tool_call")) this.#arguments.set(call.id, parse(call.arguments));
  }

  /** @param {Json} call */
  #called(call) {
    const card = h("details", { class: "tool" },
      h("summary", {}, h("code", {}, call.name), h("span", { class: "subject" }, shortened(call.subject ?? "", 120)), badge("running")),
      argumentList(call.arguments ?? this.#arguments.get(call.id) ?? {}));
    this.#cards.set(call.id, this.element.appendChild(card));
    return card;
  }

  /** @type {(id: string, status: string, label?: string) => void} */
  #mark(id, status, label) {
    this.#cards.get(id)?.querySelector(".badge")?.replaceWith(badge(status, label));
  }

  /** @type {(result: Json, text: string) => void} */
  #finished({ id, name, status, details }, text) {
    const card = this.#cards.get(id) ?? this.#called({ id, name });
    this.#mark(id, status, status === "ok" ? "done" : status);
    this.#cards.delete(id);
    if (details?.http_status) card.querySelector(".subject")?.replaceChildren(details.summary);
    if (details?.diff) fill(card, card.firstElementChild, diff(details.diff)).open = true;
    else card.append(h("pre", { tabindex: 0 }, text));
  }
}
