// Requests to the dashboard's HTTP API, and the token that this tab signs them with.
import { plainMessage } from "./format.js";

/** What /api/session said of this tab's token and the station's settings. */
export const session = { name: "", access: "read", token: "" };
export const isAdmin = () => session.access === "admin";

/** A request failed. `answer` is the body of the refusal, if one came. */
export class RequestError extends Error {
  constructor(message, status, answer = {}) {
    super(plainMessage(message));
    this.status = status;
    this.answer = answer;
  }
}

/** Send a request, and give the answer's JSON or else its bytes. A broken connection is a `RequestError` too. */
export async function call(method, path, { query, json, body, signal, token = session.token } = {}) {
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const headers = { authorization: `Bearer ${encodeURIComponent(token)}` };
  let response, answer;
  try {
    response = await fetch(url, { method, headers, signal, body: json ? JSON.stringify(json) : body });
    answer = await (response.headers.get("content-type") === "application/json" ? response.json() : response.blob());
  } catch {
    throw new RequestError("the station cannot be reached", 503);
  }
  if (response.ok) return answer;
  // The token was revoked. Starting again leads to the sign-in form.
  if (response.status === 401 && session.name) location.reload();
  throw new RequestError(answer.error ?? "the dashboard failed, and its log says why", response.status, answer);
}

export const get = (path, query) => call("GET", path, { query, signal: AbortSignal.timeout(15000) });

/** Like `get`, but gives null for what is not there. */
export const getIfAny = (path, query) =>
  get(path, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** Save an answer as a file. */
export async function download(path, query) {
  const href = URL.createObjectURL(await call("GET", path, { query }));
  Object.assign(document.createElement("a"), { href, download: path.split("/").at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
