// Requests to the station. The token is kept for this origin alone; a cookie would go to every port of the host.
import { sentence } from "./words.js";

export const session = { name: "", access: "read" };
export const isAdmin = () => session.access === "admin";
export const token = () => localStorage.getItem("token") ?? "";

export class Refusal extends Error {
  constructor(message, status) {
    super(sentence(message));
    this.status = status;
  }
}

export function useToken(text) {
  if (text) localStorage.setItem("token", text);
  else localStorage.removeItem("token");
}

/** The answer's JSON, or else its bytes. A connection that breaks at any point is a `Refusal` too. */
export async function call(method, path, { query, json, body, signal } = {}) {
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const headers = { authorization: `Bearer ${encodeURIComponent(token())}` };
  let response, answer;
  try {
    response = await fetch(url, { method, headers, signal, body: json ? JSON.stringify(json) : body });
    answer = await (response.headers.get("content-type") === "application/json" ? response.json() : response.blob());
  } catch {
    throw new Refusal("the station cannot be reached", 503);
  }
  if (response.ok) return answer;
  if (response.status === 401 && session.name) location.reload();
  throw new Refusal(answer.error ?? `the dashboard failed (${response.status})`, response.status);
}

export const get = (path, query) => call("GET", path, { query, signal: AbortSignal.timeout(15000) });

/** As `get`, but null for what is not there. */
export const getIfAny = (path) => get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
