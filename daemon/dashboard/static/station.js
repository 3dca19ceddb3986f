// The page's link to the station: its events, its health, and whether it is there at all.
import { get, token } from "./api.js";

const SILENCE_MS = 16000;
const listeners = new EventTarget();
let source, lastId, watchdog, healthTimer;
let clockOffset = 0;
let fresh = true;

/** `link` is "connecting", "up", "no-bus" (the dashboard answers, but not the station) or "down". */
export const station = { link: "connecting", lostAt: null, health: null, healthEveryMs: 5000, picturesPerS: 1 };

/** The station's time in seconds: the operator's PC may have another. */
export const now = () => Date.now() / 1000 + clockOffset;

/** Beside the station's own events: "link", "health", and "stale" when whatever is shown has to be read again. */
export function on(type, listener, signal) {
  listeners.addEventListener(type, (event) => listener(event.detail), { signal });
}

const emit = (type, detail) => listeners.dispatchEvent(new CustomEvent(type, { detail }));

function setLink(link) {
  if (link === station.link) return;
  station.lostAt = link === "up" ? null : (station.lostAt ?? now());
  station.link = link;
  emit("link");
  readHealth();
}

export async function readHealth() {
  clearTimeout(healthTimer);
  if (station.link !== "up" || document.hidden) return;
  station.health = await get("/api/status").catch(() => station.health);
  emit("health");
  clearTimeout(healthTimer);
  healthTimer = setTimeout(readHealth, station.healthEveryMs);
}

function hear(message) {
  const event = JSON.parse(message.data);
  lastId = message.lastEventId || lastId;
  expectWithin(SILENCE_MS);
  if (event.type === "pulse") {
    clockOffset = event.time - Date.now() / 1000;
    station.picturesPerS = event.pictures_per_s;
    setLink(event.reachable ? "up" : "no-bus");
    if (event.reachable && fresh) {
      fresh = false;
      emit("stale");
    }
    return;
  }
  emit(event.type, event);
  // Another journal would be sent from its first event, and the page wants only the present.
  if (event.type === "gap" && event.reason === "replaced") return start();
  if (["person_changed", "erased", "gap"].includes(event.type)) emit("stale", event);
}

function expectWithin(ms) {
  clearTimeout(watchdog);
  watchdog = setTimeout(reconnect, ms);
}

function open() {
  source?.close();
  source = new EventSource(`/api/events?${new URLSearchParams({ token: token(), after: lastId ?? "" })}`);
  source.onmessage = hear;
  source.onerror = reconnect;
  expectWithin(SILENCE_MS);
}

function reconnect() {
  source.close();
  setLink("down");
  clearTimeout(watchdog);
  watchdog = setTimeout(open, 1000);
  // An EventSource does not say why it failed. If the token was revoked, this finds out.
  get("/api/session").catch(() => {});
}

/** A hidden tab lets go of its stream, since a browser allows only six to one server. */
function start() {
  source?.close();
  clearTimeout(watchdog);
  if (document.hidden) return;
  [lastId, fresh] = [undefined, true];
  open();
  readHealth();
}

export function connect() {
  document.addEventListener("visibilitychange", start);
  start();
}

/** Wraps `read` so that calls made while it runs come to one more run, and a failed run is tried again. */
export function refresher(read, signal) {
  let running = false;
  let wanted = false;
  return async function refresh() {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted && !signal?.aborted) {
      wanted = false;
      try {
        await read();
      } catch (error) {
        if (!error.status) reportError(error);
        else wanted = true;
        await new Promise((resume) => setTimeout(resume, 1000));
      }
    }
    running = false;
  };
}
