import { at, call, send } from "../api.js";
import { badge, destroyer, empty, fill, guarded, h, heading, link, shortened, table, time } from "../dom.js";

/** @type {(id: string) => Promise<void>} */
async function download(id) {
  const href = URL.createObjectURL(await (await send("GET", at`sessions/${id}/export`)).blob());
  h("a", { href, download: `session-${id}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @type {import("../main.js").Page} */
export async function sessions(main) {
  const [list, outlet] = [h("div"), h("div")];
  /** @type {import("../api.js").Json[]} */
  let all = [];
  let cursor = "";
  const more = h("button", { click: guarded(outlet, load) }, "Show more");

  async function load() {
    const page = await call("GET", "sessions", { query: { cursor } });
    [all, cursor, more.hidden] = [[...all, ...page.items], page.nextCursor, !page.nextCursor];
    draw();
  }

  function draw() {
    const rows = all.map(({ id, title, updated, userId, tenantId, status }) => [
      h("span", {}, h("a", { href: link("chat", id) }, title || "Untitled"), " ", status && badge(status)),
      tenantId ? `${userId} · ${tenantId}` : userId,
      time(updated),
      h("div", { class: "actions" },
        h("a", { class: "button quiet", href: link("trace", id) }, "Trace"),
        h("button", { class: "quiet", click: guarded(outlet, () => download(id)) }, "Export"),
        destroyer("Erase", `“${shortened(title, 40)}”`, "The session goes for good, with its files and the memories drawn from it.", async () => {
          await call("DELETE", at`sessions/${id}`);
          all = all.filter((other) => other.id !== id);
          draw();
        })),
    ]);
    fill(list, rows.length > 0 ? table(["Title", "User", "Updated", ""], rows) : empty("No sessions yet", "Each chat will be listed here."));
  }

  await load();
  fill(main, heading("Sessions", "Newest first.", h("a", { class: "button primary", href: link("chat") }, "New chat")), outlet, list, h("div", {}, more));
}
