// The Live view: a card for each source, and what has happened lately. The list names nobody, since it does not fade.
import { get, session } from "./api.js";
import { empty, fill, h, icon } from "./dom.js";
import { openResult } from "./result.js";
import { SourceCard, isStream } from "./source.js";
import { now, on, readHealth, refresher, station } from "./station.js";
import { outcomeOf, when } from "./words.js";

const LISTED = 50;

export function live(signal) {
  const cards = new Map();
  const lastWords = new Map();
  const noSource = h("div.card", { hidden: true }, empty("frame", "No scanner yet", "Start the station with ", h("code", "nasion run --watch FOLDER"), ", or drop a scan on this page to try it."));
  const sources = h("div.sources", noSource);
  const list = h("ol");
  const nothing = h("p.empty", "Scans appear here as they come.");
  let arrived = null;

  function cardOf(id) {
    if (!cards.has(id)) {
      cards.set(id, new SourceCard(id, signal));
      fill(sources, [...cards.keys()].sort().map((each) => cards.get(each).element));
    }
    return cards.get(id);
  }

  function note(result) {
    const { word, tone, icon: name, remark } = outcomeOf(result);
    // Of a stream, only changes are worth a line.
    const state = `${word} ${result.faces.map(({ track, identity }) => [track, identity?.person_id]).sort()}`;
    const repeats = lastWords.get(result.source_id) === state || (!result.faces.length && result.error === null);
    lastWords.set(result.source_id, state);
    if (repeats && (isStream(result.source_id) || result.faces.some(({ track }) => track))) return;
    const about = [result.source_id, result.origin !== "live" && result.origin, tone !== "good" && remark].filter(Boolean).join(" · ");
    const entry = h(`button.${tone}`, { onclick: () => openResult(result.seq) }, icon(name), h("span", word), h("time", when(result.time)), h("small", about));
    list.prepend(h("li", { "data-seq": result.seq }, entry));
    list.children[LISTED]?.remove();
    nothing.hidden = true;
  }

  let newest = 0;
  function take(result) {
    if (arrived) return arrived.push(result);
    if (result.seq <= newest) return;
    newest = result.seq;
    if (!cards.has(result.source_id) || result.expected) readHealth();
    cardOf(result.source_id).show(result);
    note(result);
  }

  const reload = refresher(async () => {
    arrived = [];
    try {
      station.health = await get("/api/status");
      const { results } = await get("/api/results", { limit: LISTED });
      // A program that sends one scan and leaves is no longer among the station's sources.
      const lately = results.filter(({ time }) => now() - time < session.keep_pictures_minutes * 60);
      const ids = new Set([...cards.keys(), ...[...station.health.sources, ...lately].map(({ source_id }) => source_id)]);
      const latestOf = async (source_id) =>
        results.find((result) => result.source_id === source_id) ?? (await get("/api/results", { source_id, limit: 1 })).results[0];
      const latest = await Promise.all([...ids].map(latestOf));
      [...ids].forEach((id, at) => cardOf(id).reset(latest[at]));
      fill(list);
      lastWords.clear();
      nothing.hidden = false;
      noSource.hidden = false;
      render();
      results.toReversed().forEach(note);
      newest = results[0]?.seq ?? 0;
    } finally {
      const meanwhile = arrived;
      arrived = null;
      meanwhile.forEach(take);
    }
  }, signal);

  function render() {
    if (station.health?.sources.some(({ source_id }) => !cards.has(source_id)) && !arrived) reload();
    for (const [id, card] of cards) if (card.isOver) (card.element.remove(), cards.delete(id));
    if (!cards.size) fill(sources, station.lostAt ? h("div.card", empty("warning", "No station", "Scanners appear here once it is back.")) : noSource);
    for (const card of cards.values()) card.render();
  }

  function onKey({ key }) {
    const shown = cards.get(document.activeElement.closest(".source")?.ariaLabel) ?? (cards.size === 1 && [...cards.values()][0]);
    if (key === "e" && shown) shown.enrolShown();
  }

  on("result", take, signal);
  on("stale", (event) => ["enrolled", "sample_removed"].includes(event?.change) || reload(), signal);
  on("health", render, signal);
  on("link", render, signal);
  if (station.link !== "connecting") (render(), reload());
  const activity = h("section.card.activity", { "aria-label": "Latest scans" }, h("header", h("h2", "Latest")), list, nothing);
  return { element: h("div.live", h("h1.unseen", "Live"), sources, activity), onKey };
}
