// The Health view: each part of the station, with rates, latency and drops.
import { badge, card, empty, facts, h, icon, refill, table } from "./dom.js";
import { now, on, readHealth, station } from "./station.js";
import { bytes, count, counted, duration, sentence, when } from "./words.js";

const milliseconds = (value) => (value == null ? "–" : `${count(Math.round(value))} ms`);
const flagged = (value, tone) => (value ? h(`strong.toned.${tone}`, count(value)) : h("span.soft", 0));

export function health(signal) {
  const [summary, figures] = [h("div"), h("div.stack.stale")];
  const usualMs = station.healthEveryMs;

  function render() {
    refill(summary, station.link !== "connecting" && verdict());
    if (station.health) refill(figures, tiles(station.health), sources(station.health), h("div.pair", workers(station.health), bus(station.health)));
  }

  station.healthEveryMs = 2000;
  signal.addEventListener("abort", () => (station.healthEveryMs = usualMs));
  on("health", render, signal);
  on("link", render, signal);
  render();
  readHealth();
  const heading = h("div.heading", h("h1", "Health"), h("p.soft", "Rates and times cover the last ten seconds, and counts the time since the station started."));
  return { element: h("div.stack", heading, summary, figures) };
}

function verdict() {
  const note = (tone, name, title, lines) => h(`div.note.summary.${tone}`, icon(name), h("div", h("h2", title), h("ul", lines.map((line) => h("li", line)))));
  if (station.lostAt) return note("bad", "warning", "The station does not answer", station.health ? ["The figures below are the last that it gave."] : []);
  const problems = station.health?.problems;
  if (problems?.length) return note("doubt", "warning", counted(problems.length, "problem"), problems.map(sentence));
  return problems && note("good", "check", "Every part is working", []);
}

function tiles({ sources, free_bytes, journal_bytes }) {
  const sum = (name) => sources.reduce((total, source) => total + source[name], 0);
  const most = (name) => sources.map((source) => source[name]).filter((value) => value !== null).sort((a, b) => b - a)[0];
  const tile = (name, value, remark) => h("div.card", h("dt", name), h("dd", value, h("small", remark)));
  const worst = most("worst_latency_ms");
  return h(
    "dl.tiles",
    tile("Results", count(sum("results")), `${sum("results_per_s").toFixed(1)} a second`),
    tile("Latency", milliseconds(most("median_latency_ms")), worst === undefined ? "no scan just now" : `${milliseconds(worst)} at worst`),
    tile("Waiting", count(sum("waiting")), most("lag_s") >= 1 ? `for up to ${duration(most("lag_s"))}` : "no lag"),
    tile("Skipped", count(sum("skipped")), "stream frames"),
    tile("Free disk", bytes(free_bytes), `journal ${bytes(journal_bytes)}`),
  );
}

function sources({ sources }) {
  const state = ({ connected, problem }) => (!connected ? badge("bad", "Not connected") : problem ? badge("doubt", "Problem") : badge("good", "Connected"));
  const rows = sources.map((source) => [
    h("strong.number", source.source_id),
    state(source),
    count(source.results),
    source.results_per_s.toFixed(1),
    milliseconds(source.median_latency_ms),
    count(source.waiting),
    flagged(source.stalled, "doubt"),
    flagged(source.rejected, "bad"),
    flagged(source.skipped, "doubt"),
    source.last_result_at ? when(source.last_result_at) : "–",
  ]);
  const headings = ["Name", "State", "#Results", "#Per second", "#Latency", "#Waiting", "#Stalled", "#Rejected", "#Skipped", "#Last result"];
  return card("Sources", rows.length ? table(headings, rows) : empty("frame", "No source", "No scanner has reported to this station."));
}

function workers({ workers }) {
  const rows = workers.map(({ host, pid, scans, busy_s }) => [h("bdi", host), busy_s ? badge("stranger", "Busy") : badge("good", "Ready"), pid, count(scans)]);
  return card("Workers", rows.length ? table(["Host", "State", "#Process", "#Scans"], rows) : empty("clock", "No worker", "Scans wait until one is running."));
}

function bus({ started_at, methods, people, oldest, head, dropped_messages, refused_keys }) {
  return card(
    "Station",
    facts([
      ["Running for", duration(now() - started_at)],
      ["Methods", `${methods.detection} detection, ${methods.verification} verification`],
      ["People", count(people)],
      ["Journal", head >= oldest && head ? `events ${count(oldest)} to ${count(head)}` : "empty"],
      ["Dropped messages", flagged(dropped_messages, "doubt")],
      ["Refused keys", flagged(refused_keys, "doubt")],
    ]),
  );
}
