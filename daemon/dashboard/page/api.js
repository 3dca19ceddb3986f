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

export async function call(method, path, { query, json, body, signal } = {}) {
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const headers = { authorization: `Bearer ${encodeURIComponent(token())}` };
  let response;
  try {
    response = await fetch(url, { method, headers, signal, body: json ? JSON.stringify(json) : body });
  } catch {
    throw new Refusal("the station cannot be reached", 503);
  }
  if (response.ok) return response;
  if (response.status === 401 && session.name) location.reload();
  const problem = await response.json().catch(() => ({ error: `the dashboard failed (${response.status})` }));
  throw new Refusal(problem.error, response.status);
}

export const get = async (path, query) => (await call("GET", path, { query, signal: AbortSignal.timeout(15000) })).json();
