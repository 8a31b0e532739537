import { at, become, call, caller, follow } from "../api.js";
import { failure, fill, guarded, h, link } from "../dom.js";
import { Transcript } from "../transcript.js";
import { approvalCard, questionCard } from "../waiting.js";

/** @typedef {import("../api.js").Json} Json */

/** How near the end, in pixels, the view must be in order to follow what is added. */
const NEAR = 80;

/** @type {import("../main.js").Page} */
export async function chat(main, session, signal) {
  const [transcript, asking, outlet, chips] = [new Transcript(), h("div", { class: "stack" }), h("div"), h("div", { class: "row" })];
  const working = h("p", { class: "aside working", role: "status", hidden: true }, "Working");
  const welcome = h("div", { class: "welcome" }, h("h2", {}, "What would you like to do?"),
    h("p", { class: "muted" }, "Ask about your data or documents, or have something done. A change waits for your approval."));
  const column = h("div", { class: "column" }, !session && welcome, transcript.element, asking, working);
  const view = h("div", { class: "view" }, column);
  const text = h("textarea", { rows: 1, placeholder: "Send a message", "aria-label": "Message" });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const sender = h("button", { class: "primary" }, "Send");
  const stopper = h("button", { type: "button", hidden: true, click: guarded(outlet, () => call("DELETE", at`chat/${session}`)) }, "Stop");
  const tracer = h("a", { class: "button quiet", hidden: !session, href: link("trace", session) }, "Trace");
  const place = { id: "" };
  /** @type {File[]} */
  let files = [];
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  let isFollowing = true;
  /** It stays the same until a message is taken, so that sending again after a lost answer is no second turn. */
  let attempt = "";

  /** @param {Iterable<File> | null | undefined} more */
  function attach(more) {
    files.push(...(more ?? []));
    [picker.value, attempt] = ["", ""];
    fill(chips, ...files.map((file) => h("button", { type: "button", class: "chip", "aria-label": `Remove ${file.name}`, click() {
      files = files.filter((other) => other !== file);
      attach(null);
      text.focus();
    } }, file.name, " ×")));
  }

  /** @param {Json} waiting Cards that stay keep what was typed in them. */
  function showWaiting({ approvals, questions }) {
    const all = [...approvals, ...questions];
    for (const [id, card] of cards) {
      if (all.some((one) => one.id === id)) continue;
      if (card.contains(document.activeElement)) text.focus();
      card.remove();
      cards.delete(id);
    }
    for (const one of all.filter(({ id }) => !cards.has(id))) {
      cards.set(one.id, asking.appendChild(one.tool ? approvalCard(one) : questionCard(one)));
      if (cards.size === 1 && !text.value) cards.get(one.id)?.focus();
    }
    working.hidden = all.length > 0;
  }

  /** @param {Json} start An admin can read another user's session, and can't write in it. */
  function checkOwner({ user, tenant = "" }) {
    if (user === caller.me.userId && tenant === (caller.me.tenantId ?? "")) return;
    const act = () => {
      become({ userId: user, tenantId: tenant, credentials: {} });
      window.dispatchEvent(new Event("hashchange"));
    };
    fill(composer, h("div", { class: "row spread" }, h("span", { class: "muted" }, `This session is ${user}'s.`),
      h("button", { type: "button", click: act }, `Act as ${user}`)));
  }

  async function watch() {
    [sender.hidden, stopper.hidden, working.hidden] = [true, false, false];
    let hasEnded = false;
    try {
      await follow(session, place, signal, (event) => {
        if (event.type === "session/start") checkOwner(event.data);
        if (event.type === "offline" || event.type === "session") showWaiting({ approvals: [], questions: [] });
        if (event.type === "offline" || event.type === "session") fill(working, event.type === "offline" ? "Reconnecting" : "Working");
        if (event.type === "waiting") showWaiting(event);
        if (event.type.startsWith("turn/")) hasEnded = event.type === "turn/end";
        if (event.type === "done" && event.status !== "completed" && !hasEnded) transcript.ended(event);
        transcript.add(event);
      });
    } catch (error) {
      if (!signal.aborted) fill(outlet, failure(error));
    }
    showWaiting({ approvals: [], questions: [] });
    if (document.activeElement === stopper) text.focus();
    [sender.hidden, stopper.hidden, working.hidden] = [false, true, true];
  }

  const submit = guarded(outlet, async () => {
    if (sender.hidden || (!text.value.trim() && files.length === 0)) return;
    attempt ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const body = { text: text.value, sessionId: session || undefined, context: { outputMode: "background", credentials: caller.credentials } };
    session = (await call("POST", "chat", { body, files, headers: { "idempotency-key": attempt } })).sessionId;
    if (signal.aborted) return;
    history.replaceState(null, "", link("chat", session));
    [text.value, files, isFollowing, tracer.hidden, tracer.href] = ["", [], true, false, link("trace", session)];
    attach(null);
    welcome.remove();
    watch();
  });
  const composer = h("form", { class: "composer", submit }, chips, h("div", { class: "entry" }, text,
    h("button", { type: "button", class: "quiet", click: () => picker.click() }, "Attach"), picker, sender, stopper));
  const fresh = h("a", { class: "button", href: link("chat") }, "New chat");

  picker.addEventListener("change", () => attach(picker.files));
  text.addEventListener("input", () => (attempt = ""));
  text.addEventListener("paste", (event) => attach(event.clipboardData?.files));
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  main.addEventListener("dragover", (event) => event.preventDefault());
  main.addEventListener("drop", (event) => {
    event.preventDefault();
    attach(event.dataTransfer?.files);
  });
  // What the person opens must stay in view.
  transcript.element.addEventListener("click", (event) => event.target instanceof Element && event.target.closest("summary") && (isFollowing = false));
  let lastTop = 0;
  view.addEventListener("scroll", () => {
    const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < NEAR;
    [isFollowing, lastTop] = [isAtEnd || (isFollowing && view.scrollTop >= lastTop), view.scrollTop];
  });
  new ResizeObserver(() => isFollowing && view.scrollTo(0, view.scrollHeight)).observe(column);

  fill(main, h("header", { class: "bar" }, h("h1", { tabindex: -1 }, "Chat"), tracer, fresh), view, h("div", { class: "column" }, outlet, composer));
  text.focus();
  if (session) watch();
}
