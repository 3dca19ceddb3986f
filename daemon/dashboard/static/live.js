// The Live view: a card for each source, and the list of what has happened lately.
import { get, session } from "./api.js";
import { fill, h, update } from "./dom.js";
import { plainMessage } from "./format.js";
import { icon } from "./icons.js";
import { LATEST_LINES, LatestList } from "./latest.js";
import { watchStudy } from "./sitting.js";
import { SourceCard } from "./source-card.js";
import { keepLoaded, loadHealth, now, on, readHealth, serialised, station, watchHealth } from "./station.js";
import { empty } from "./widgets.js";

// A card is rebuilt from this many results, since the newest may be a late rejection that it would pass over.
const RESULTS_PER_CARD = 5;
// These edits change no name that is on show.
const HARMLESS_CHANGES = ["enrolled", "sample_removed"];

export function liveView(signal) {
  const cards = new Map();
  const latest = new LatestList();
  const sources = h("div.sources");
  const notice = h("div.notice");
  let study = null;
  let isLoaded = false;
  let newestSeq = 0;
  /** Events that come while the view is being loaded wait here. */
  let queued = null;

  function cardOf(id) {
    if (!cards.has(id)) {
      cards.set(id, new SourceCard(id, signal));
      cards.get(id).showStudy(study);
      fill(
        sources,
        [...cards.keys()].sort().map((each) => cards.get(each).element),
      );
    }
    return cards.get(id);
  }

  function onEvent(event) {
    if (queued) return queued.push(event);
    if (event.type === "result") {
      if (!cards.has(event.source_id) || !event.stream || event.expected) readHealth();
      cardOf(event.source_id).show(event);
    }
    if (event.seq > newestSeq) latest.add(event);
  }

  async function load() {
    await loadHealth();
    const { events } = await get("/api/history", { limit: LATEST_LINES });
    // A program that sends one scan and leaves is no longer among the station's sources.
    const recent = events.filter(({ time }) => now() - time < session.keep_pictures_minutes * 60);
    const ids = [
      ...new Set([...cards.keys(), ...[...station.health.sources, ...recent].map(({ source_id }) => source_id)]),
    ];
    const pages = await Promise.all(
      ids.map((source_id) => get("/api/results", { source_id, limit: RESULTS_PER_CARD })),
    );
    ids.forEach((id, index) => cardOf(id).reset(pages[index].results.toReversed()));
    latest.reset(events.toReversed());
    newestSeq = events[0]?.seq ?? 0;
    isLoaded = true;
  }

  const reload = serialised(async () => {
    queued = [];
    try {
      await load();
    } finally {
      const meanwhile = queued;
      queued = null;
      meanwhile.forEach(onEvent);
      render();
    }
  }, signal);

  function render() {
    if (isLoaded && !queued && station.health.sources.some(({ source_id }) => !cards.has(source_id))) reload();
    for (const [id, card] of cards) {
      card.render();
      if (!card.isOver) continue;
      card.element.remove();
      cards.delete(id);
    }
    if (!cards.size)
      update(
        sources,
        (isLoaded || station.lostAt || station.connection === "starting") && h("div.card", placeholder()),
      );
    const noModel = station.health?.alerts.find(({ kind }) => kind === "picture_model_missing");
    update(notice, noModel && h("p.note.plain", icon("info"), plainMessage(noModel.message)));
  }

  /** E enrols from the card that has the focus, or else from the one that last showed a face. */
  function onKey(event) {
    if (event.key.toLowerCase() !== "e") return;
    const lastFaceAt = ({ latest: result }) => (result?.faces.length ? result.time : 0);
    const ready = [...cards.values()].filter((card) => card.canEnrol).sort((a, b) => lastFaceAt(b) - lastFaceAt(a));
    event.preventDefault();
    (ready.find((card) => card.element.contains(document.activeElement)) ?? ready[0])?.enrol();
  }

  function showStudy(news) {
    study = news;
    for (const card of cards.values()) card.showStudy(study);
  }

  on("result", onEvent, signal);
  on("left", onEvent, signal);
  keepLoaded((event) => HARMLESS_CHANGES.includes(event?.change) || reload(), signal);
  watchHealth(render, signal);
  watchStudy(showStudy, signal);
  render();
  return { element: h("div.live-view", h("h1.unseen", "Live"), h("div.live", sources, latest.element), notice), onKey };
}

function placeholder() {
  if (station.connection === "starting")
    return empty("clock", "The station is starting", "Its first start takes a while.");
  if (station.lostAt) return empty("warning", "No station", "Scanners appear here once it is back.");
  return empty("frame", "No scanner yet", "Add one to the station’s settings, or drop a scan on this page to try it.");
}
