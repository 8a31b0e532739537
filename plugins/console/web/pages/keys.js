import { at, call, items } from "../api.js";
import { badge, destroyer, dollars, empty, field, fill, guarded, h, heading, success, table, time } from "../dom.js";

const USAGE_DAYS = 30;

/** @type {import("../main.js").Page} */
export async function keys(main) {
  const [list, outlet] = [h("div"), h("div")];
  const name = h("input", { required: true, placeholder: "ERP backend" });
  const [tenant, user] = [h("input", { placeholder: "any" }), h("input", { placeholder: "any" })];
  const admin = h("input", { type: "checkbox" });
  // The form alone says whom a new key is pinned to.
  const query = { tenantId: "", userId: "" };

  async function load() {
    const rows = (await items("keys")).map((key) => [
      key.name || key.id,
      key.admin ? badge("waiting", "admin") : badge(key.userId ? "user" : "service"),
      [key.userId, key.tenantId].filter(Boolean).join(" · ") || "anyone",
      time(key.created),
      h("div", { class: "actions" }, destroyer("Revoke", `“${key.name || key.id}”`, "Whatever uses it is refused from now on.", () => call("DELETE", at`keys/${key.id}`).then(load))),
    ]);
    fill(list, rows.length > 0 ? table(["Name", "Kind", "Acts for", "Made", ""], rows) : empty("No stored keys"));
  }

  const submit = guarded(outlet, async () => {
    const body = { name: name.value, admin: admin.checked, tenantId: tenant.value.trim() || null, userId: user.value.trim() || null };
    const { key } = await call("POST", "keys", { body, query });
    fill(outlet, success("Copy this key now. It is not shown again.", h("p", {}, h("code", { class: "secret" }, key))));
    await load();
  });
  const from = new Date(Date.now() - USAGE_DAYS * 86_400_000).toISOString().slice(0, 10);
  const [days] = await Promise.all([items("usage", { from }), load()]);
  const rows = days.sort((one, other) => other.day.localeCompare(one.day)).map((it) => [
    it.day, it.tenantId ?? "default", it.turns, it.inputTokens, it.outputTokens,
    it.unpricedRequests === it.requests ? "no price" : dollars(it.cost) + (it.unpricedRequests > 0 ? " or more" : ""),
  ]);
  fill(main, heading("Keys and usage", "Who may call the API, and what each tenant has spent."),
    h("form", { class: "card line", submit }, field("Name", name), field("Pin to tenant", tenant), field("Pin to user", user), h("label", { class: "check" }, admin, "Admin"), h("button", { class: "primary" }, "Make key")),
    outlet, list,
    h("h2", {}, `Usage in the last ${USAGE_DAYS} days`),
    rows.length > 0 ? table(["Day", "Tenant", "Turns", "Tokens in", "Tokens out", "Cost"], rows) : empty("Nothing was spent"));
}
