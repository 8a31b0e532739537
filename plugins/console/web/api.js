// Requests to the server, as whoever the console acts for.

/** @typedef {Record<string, any>} Json */
/** @typedef {{query?: Json, body?: Json, files?: Iterable<File>, headers?: Record<string, string>, signal?: AbortSignal}} Options */

/** The key and the names last as long as the tab. The tokens are never stored. */
export const caller = {
  key: sessionStorage.getItem("key") ?? "",
  tenantId: sessionStorage.getItem("tenantId") ?? "",
  userId: sessionStorage.getItem("userId") ?? "",
  /** @type {Record<string, string>} */
  credentials: {},
  /** @type {Json} What `/api/me` makes of those. */
  me: {},
};

/** @type {(change: Partial<typeof caller>) => void} */
export function become(change) {
  Object.assign(caller, change);
  for (const name of /** @type {const} */ (["key", "tenantId", "userId"])) sessionStorage.setItem(name, caller[name]);
}

/** @type {(strings: TemplateStringsArray, ...parts: string[]) => string} A path whose parts are escaped. */
export const at = (strings, ...parts) => String.raw(strings, ...parts.map(encodeURIComponent));

/**
 * A 64-bit id keeps its digits, so that what the person approves is what is sent. `JSON.stringify` writes it again.
 * @type {(key: string, value: unknown, context?: {source: string}) => unknown}
 */
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;

/** @type {(text: string) => any} */
export const parse = (text) => JSON.parse(text, exactly);

/** @type {(method: string, path: string, options?: Options) => Promise<Response>} */
export async function send(method, path, { query, body, files = [], headers, signal } = {}) {
  const given = Object.entries({ tenantId: caller.tenantId, userId: caller.userId, ...query });
  const search = new URLSearchParams(given.filter(([, value]) => value).map(([name, value]) => [name, String(value)]));
  const form = new FormData();
  for (const file of files) form.append("files", file);
  for (const [name, value] of Object.entries(body ?? {})) {
    if (value !== undefined) form.append(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  const response = await fetch(`api/${path}?${search}`, {
    method,
    signal,
    headers: { authorization: `Bearer ${caller.key}`, ...headers },
    body: form.has("files") ? form : body && new Blob([JSON.stringify(body)], { type: "application/json" }),
  }).catch((error) => {
    throw signal?.aborted ? error : { code: "network", message: "The server can't be reached.", retryable: true };
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "me") window.dispatchEvent(new Event("hashchange"));
  const answer = await response.json().catch(() => ({}));
  throw answer.error ?? { code: "network", message: `The server answered ${response.status}.`, retryable: response.status >= 500 };
}

/** @type {(method: string, path: string, options?: Options) => Promise<Json>} */
export const call = async (method, path, options) => (await send(method, path, options)).json();

/** @type {(path: string, query?: Json) => Promise<Json[]>} */
export const items = async (path, query) => (await call("GET", path, { query })).items;

/**
 * Gives each of a session's events until its turn ends, and resumes for as long as the server is away, which `offline` and `session` events tell.
 * @type {(session: string, place: {id: string}, signal: AbortSignal, take: (event: Json) => void) => Promise<void>}
 */
export async function follow(session, place, signal, take) {
  for (let failures = 0; ; failures++) {
    try {
      const headers = { accept: "text/event-stream", "last-event-id": place.id };
      const { body } = await send("GET", at`sessions/${session}/events`, { headers, signal });
      const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
      for (let read, rest = ""; !(read = await reader.read()).done; failures = 0) {
        const lines = (rest + read.value).split("\n");
        rest = lines.pop() ?? "";
        // An id counts only once its event has come whole.
        if (lines.at(-1)?.startsWith("event: ") || lines.at(-1)?.startsWith("id: ")) {
          rest = [...lines.splice(lines.lastIndexOf("") + 1), rest].join("\n");
        }
        for (const line of lines) {
          if (line.startsWith("id: ")) place.id = line.slice(4);
          if (!line.startsWith("data: ")) continue;
          const event = parse(line.slice(6));
          take(event);
          if (event.type === "done") return;
        }
      }
    } catch (/** @type {any} */ error) {
      const isPassing = error instanceof TypeError || error.retryable;
      if (signal.aborted || !isPassing) throw error;
    }
    take({ type: "offline" });
    await new Promise((resolve) => setTimeout(resolve, Math.min(250 * 2 ** failures, 8000)));
  }
}
