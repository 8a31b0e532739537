// Signing in, and choosing whom to act for.

import { become, call, caller } from "./api.js";
import { failure, field, guarded, h, modal } from "./dom.js";

/** @type {(error: unknown, done: () => void) => HTMLElement} */
export function signIn(error, done) {
  const key = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password", pattern: "\\s*[!-~]+\\s*" });
  const outlet = h("div", {}, Boolean(error) && failure(error));
  const submit = guarded(outlet, async () => {
    become({ key: key.value.trim(), tenantId: "", userId: "", credentials: {} });
    await call("GET", "me");
    done();
  });
  return h("main", { class: "door" }, h("form", { class: "card stack", submit },
    h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", {}, "Sign in to harness"),
    field("API key", key, "The server prints one at its first start. Another comes from `harness --profile server keys create --admin`"),
    outlet,
    h("button", { class: "primary" }, "Sign in")));
}

/** @type {(done: () => void) => void} */
export function chooseIdentity(done) {
  const pins = caller.me.key;
  const tenant = h("input", { value: pins.tenantId ?? caller.tenantId, placeholder: "default", disabled: Boolean(pins.tenantId ?? pins.userId) });
  const user = h("input", { value: pins.userId ?? caller.userId, placeholder: "anonymous", disabled: Boolean(pins.userId) });
  const tokens = [...Object.entries(caller.credentials), ["", ""]].map(([name, token]) => [
    h("input", { value: name, autocomplete: "off" }),
    h("input", { value: token, type: "password", autocomplete: "off" }),
  ]);
  // One user's token must not go on to serve another.
  for (const input of [tenant, user]) input.addEventListener("input", () => tokens.slice(0, -1).forEach(([, token]) => (token.value = "")), { once: true });
  const outlet = h("div");
  const submit = guarded(outlet, async () => {
    const query = { tenantId: tenant.value.trim(), userId: user.value.trim() };
    await call("GET", "me", { query });
    const given = tokens.map((pair) => pair.map((input) => input.value.trim())).filter((pair) => pair.every(Boolean));
    const isAnother = query.tenantId !== (pins.tenantId ?? caller.tenantId) || query.userId !== (pins.userId ?? caller.userId);
    become({ ...query, credentials: Object.fromEntries(given) });
    dialog.close();
    // A new token alone must not cost what is being typed.
    if (isAnother) done();
  });
  const signOut = () => {
    become({ key: "", tenantId: "", userId: "", credentials: {} });
    dialog.close();
    done();
  };
  const dialog = modal(h("form", { class: "stack", submit },
    h("h2", {}, "Act as"),
    h("div", { class: "pair" }, field("Tenant", tenant), field("User", user)),
    ...tokens.map(([name, token]) => h("div", { class: "pair" }, field("Credential key", name), field("Token", token))),
    h("small", { class: "muted" }, "A token is this user's own, for an imported API. It is sent with each message, and forgotten when this page closes."),
    outlet,
    h("div", { class: "row end" },
      h("button", { type: "button", class: "quiet first", click: signOut }, "Sign out"),
      h("button", { type: "button", click: () => dialog.close() }, "Cancel"),
      h("button", { class: "primary" }, "Apply"))));
}
