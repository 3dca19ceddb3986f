// The Health view: what is wrong at present, and each part of the station with its rates, latency and drops.
import { addressWith } from "./address.js";
import { call, isAdmin } from "./api.js";
import { h, update } from "./dom.js";
import { bytes, count, counted, duration, plainMessage, when } from "./format.js";
import { icon } from "./icons.js";
import { now, problemsOf, station, watchHealth } from "./station.js";
import { badge, button, card, empty, facts, reporting, table, toast } from "./widgets.js";

const WORKER_STATES = { ready: ["good", "Ready"], busy: ["stranger", "Busy"], hung: ["bad", "Not responding"] };

const milliseconds = (value) => (value == null ? "–" : `${count(Math.round(value))} ms`);
/** A count that is coloured unless it is zero. */
const flagged = (value, tone) => (value ? h(`strong.toned.${tone}`, count(value)) : h("span.soft", 0));

export function healthView(signal) {
  const summary = h("div.stack");
  const figures = h("div.stack.stale");

  function render() {
    const { health } = station;
    update(summary, station.lostAt ? lostSummary() : health && alertSummaries(health.alerts));
    if (!health) return;
    update(
      figures,
      tiles(health),
      sourceTable(health),
      sinkTable(health),
      h("div.pair", workerTable(health), stationFacts(health)),
    );
  }

  watchHealth(render, signal);
  render();
  const help = h("p.soft", "Rates and times cover the last ten seconds. Counts run from the station’s start.");
  return { element: h("div.stack", h("div.heading", h("h1", "Health"), help), summary, figures) };
}

const summaryBox = (tone, iconName, title, items) =>
  h(`div.note.summary.${tone}`, icon(iconName), h("div.grow", title && h("h2", title), h("ul", items)));

function lostSummary() {
  const remark = station.health && h("li", "The figures below are the last that it gave.");
  return summaryBox("bad", "warning", "The station does not answer", remark);
}

function alertSummaries(alerts) {
  const problems = alerts.filter(({ level }) => level === "problem");
  const notices = alerts.filter(({ level }) => level === "notice");
  return [
    problems.length
      ? summaryBox("doubt", "warning", counted(problems.length, "problem"), problems.map(alertItem))
      : summaryBox("good", "check", "Every part is working"),
    notices.length > 0 && summaryBox("plain", "info", "", notices.map(alertItem)),
  ];
}

function alertItem({ kind, message, source_id, seq, can_retry }) {
  async function retry() {
    await call("POST", `/api/sources/${source_id}/retry`);
    toast("The rejected scans are being tried again.");
  }
  const rejections = `#history?${new URLSearchParams({ source_id, decision: "rejected" })}`;
  const href = kind === "scans_rejected" ? rejections : seq && addressWith({ result: seq });
  const link = href && h("a.button", { href }, kind === "scans_rejected" ? "Show the scans" : "Show a scan");
  const retryButton = can_retry && isAdmin() && button("", reporting(retry), icon("again"), "Retry");
  return h("li.row", h("span.grow", plainMessage(message)), link, retryButton);
}

function tiles({ sources, free_bytes, journal_bytes }) {
  const values = (name) => sources.map((source) => source[name]).filter((value) => value !== null);
  const sum = (name) => values(name).reduce((total, value) => total + value, 0);
  const most = (name) => (values(name).length ? Math.max(...values(name)) : null);
  const tile = (name, value, remark) => h("div.card", h("dt", name), h("dd", value, h("small", remark)));
  const worst = most("worst_latency_ms");
  const lag = most("lag_s") >= 1 ? `for up to ${duration(most("lag_s"))}` : "for under a second";
  return h(
    "dl.tiles",
    tile("Results", count(sum("results")), `${sum("results_per_s").toFixed(1)} a second`),
    tile(
      "Latency",
      milliseconds(most("median_latency_ms")),
      worst === null ? "no scan just now" : `${milliseconds(worst)} at worst`,
    ),
    tile("Waiting", count(sum("waiting")), sum("waiting") ? lag : "no lag"),
    tile("Skipped", count(sum("skipped")), "stream frames"),
    tile("Free disk", bytes(free_bytes), `journal ${bytes(journal_bytes)}`),
  );
}

function stateBadge(isConnected, hasProblem) {
  if (!isConnected) return badge("bad", "Not connected");
  return hasProblem ? badge("doubt", "Problem") : badge("good", "Connected");
}

function sourceTable({ sources }) {
  function row(source) {
    const problems = problemsOf(source.source_id);
    // The total stays after its cause is mended, so it is red only while scans are being rejected.
    const isRejecting = problems.some(({ kind }) => kind === "scans_rejected");
    return [
      h("strong.number", source.source_id),
      stateBadge(source.connected, problems.length),
      count(source.results),
      source.results_per_s.toFixed(1),
      milliseconds(source.median_latency_ms),
      count(source.waiting),
      flagged(source.stalled, "doubt"),
      isRejecting ? flagged(source.rejected, "bad") : h("span.soft", count(source.rejected)),
      h("span.soft", count(source.skipped)),
      source.last_result_at ? when(source.last_result_at) : "–",
    ];
  }
  const figures = ["Results", "Per second", "Latency", "Waiting", "Incomplete", "Rejected", "Skipped", "Last result"];
  const headings = ["Name", "State", ...figures.map((name) => `#${name}`)];
  const nothing = empty("frame", "No source", "No scanner has reported to this station.");
  return card("Sources", sources.length ? table(headings, sources.map(row)) : nothing);
}

function sinkTable({ sinks }) {
  const row = (sink) => [
    h("strong", sink.name),
    sink.kind,
    stateBadge(sink.connected, sink.problem),
    plainMessage(sink.problem ?? "–"),
    count(sink.sent),
    count(sink.behind),
    sink.behind ? duration(sink.lag_s) : "–",
    flagged(sink.refused, "doubt"),
  ];
  const headings = ["Name", "Kind", "State", "Error", "#Sent", "#Waiting", "#Lag", "#Refused"];
  return h("div", { hidden: !sinks.length }, card("Sinks", table(headings, sinks.map(row))));
}

function workerTable({ workers }) {
  const rows = workers.map(({ host, pid, scans, state }) => [
    h("bdi", host),
    badge(...WORKER_STATES[state]),
    pid,
    count(scans),
  ]);
  const nothing = empty("clock", "No worker", "Scans wait until one is running.");
  return card("Workers", rows.length ? table(["Host", "State", "#Process", "#Scans"], rows) : nothing);
}

function stationFacts({ started_at, methods, people, sources, dropped_messages, refused_keys }) {
  return card(
    "Station",
    facts([
      ["Running for", duration(now() - started_at)],
      ["Methods", `${methods.detection} detection, ${methods.verification} verification`],
      ["People", count(people)],
      [
        "Files overwritten unread",
        flagged(
          sources.reduce((total, { lost }) => total + lost, 0),
          "bad",
        ),
      ],
      ["Dropped messages", flagged(dropped_messages, "doubt")],
      ["Refused keys", flagged(refused_keys, "doubt")],
    ]),
  );
}
