// The page's connection to the station: its events, its health, and whether it is there at all.
import { get, session } from "./api.js";

const LONGEST_SILENCE_MS = 16000;
const USUAL_HEALTH_INTERVAL_MS = 5000;
const listeners = new EventTarget();
let events, lastEventId, reconnectTimer, healthTimer;
let healthIntervalMs = USUAL_HEALTH_INTERVAL_MS;
let clockOffsetS = 0;
let missedEvents = true;

/** `connection` is "connecting", "starting", "up", "no-bus" (only the dashboard answers) or "down". */
export const station = { connection: "connecting", lostAt: null, health: null, healthAskedAt: 0, picturesPerS: 1 };

/** The station's time in seconds. The operator's PC may have another. */
export const now = () => Date.now() / 1000 + clockOffsetS;

export const sourceHealth = (id) => station.health?.sources.find(({ source_id }) => source_id === id);
export const problemsOf = (id) =>
  station.health?.alerts.filter(({ level, source_id }) => level === "problem" && source_id === id) ?? [];
export const isStream = (id) => Boolean(sourceHealth(id)?.stream);

/** Listen to a type of the station's events, to "connection" or "health", or to "stale": read everything again. */
export function on(type, listener, signal) {
  listeners.addEventListener(type, (event) => listener(event.detail), { signal });
}

const emit = (type, detail) => listeners.dispatchEvent(new CustomEvent(type, { detail }));

/** Call `load` now, or once the page has connected, and again whenever what it loaded may be out of date. */
export function keepLoaded(load, signal) {
  on("stale", load, signal);
  if (station.connection !== "connecting") load();
}

function setConnection(connection) {
  if (connection === station.connection) return;
  station.lostAt = ["up", "starting"].includes(connection) ? null : (station.lostAt ?? now());
  station.connection = connection;
  emit("connection");
  readHealth();
}

export async function loadHealth() {
  const askedAt = now();
  station.health = await get("/api/status");
  station.healthAskedAt = askedAt;
}

/** Load the station's health, tell the listeners, and do so again after a while. */
export const readHealth = serialised(async () => {
  clearTimeout(healthTimer);
  if (station.connection !== "up" || document.hidden) return;
  await loadHealth().catch(() => {});
  emit("health");
  // The station lowers the rate of pictures when many pages are open, and health is then read less often too.
  healthTimer = setTimeout(readHealth, Math.max(healthIntervalMs, 3000 / station.picturesPerS));
});

/** Read the station's health every second until the signal aborts, and call `render` on any news of the station. */
export function watchHealth(render, signal) {
  healthIntervalMs = 1000;
  signal.addEventListener("abort", () => (healthIntervalMs = USUAL_HEALTH_INTERVAL_MS));
  on("health", render, signal);
  on("connection", render, signal);
  readHealth();
}

function onMessage(message) {
  const event = JSON.parse(message.data);
  lastEventId = message.lastEventId || lastEventId;
  reconnectIfSilent();
  if (event.type === "pulse") return onPulse(event);
  emit(event.type, event);
  // Another journal would be sent from its first event, and the page wants only the present.
  if (event.type === "gap" && event.reason === "replaced") return startFromNow();
  if (["person_changed", "erased", "gap"].includes(event.type)) emit("stale", event);
}

function onPulse({ time, pictures_per_s, reachable, starting }) {
  clockOffsetS = time - Date.now() / 1000;
  station.picturesPerS = pictures_per_s;
  setConnection(reachable ? "up" : starting ? "starting" : "no-bus");
  if (reachable && missedEvents) {
    missedEvents = false;
    emit("stale");
  }
}

function reconnectIfSilent() {
  clearTimeout(reconnectTimer);
  reconnectTimer = setTimeout(reconnect, LONGEST_SILENCE_MS);
}

function openEvents() {
  events?.close();
  events = new EventSource(`/api/events?${new URLSearchParams({ token: session.token, after: lastEventId ?? "" })}`);
  events.onmessage = onMessage;
  events.onerror = reconnect;
  reconnectIfSilent();
}

function reconnect() {
  events.close();
  setConnection("down");
  clearTimeout(reconnectTimer);
  reconnectTimer = setTimeout(openEvents, 1000);
  // An EventSource does not say why it failed. If the token was revoked, this finds out.
  get("/api/session").catch(() => {});
}

/** A hidden tab closes its stream of events, since a browser allows only six connections to one server. */
function startFromNow() {
  events?.close();
  clearTimeout(reconnectTimer);
  if (document.hidden) return;
  lastEventId = undefined;
  missedEvents = true;
  openEvents();
  readHealth();
}

export function connect() {
  document.addEventListener("visibilitychange", startFromNow);
  startFromNow();
}

/** Wrap `load` so that it never runs twice at once. Calls during a run cause one more, and so does a failed request. */
export function serialised(load, signal) {
  let isRunning = false;
  let isWanted = false;
  return async function run() {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted && !signal?.aborted) {
      isWanted = false;
      try {
        await load();
      } catch (error) {
        if (!error.status) reportError(error);
        else isWanted = true;
        await new Promise((resume) => setTimeout(resume, 1000));
      }
    }
    isRunning = false;
  };
}
