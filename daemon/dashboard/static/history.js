// The History view: past results, filtered, and the same as CSV.
import { call, get, session } from "./api.js";
import { badge, button, empty, field, fill, h, icon, table, toast } from "./dom.js";
import { openResult } from "./result.js";
import { on, refresher, station } from "./station.js";
import { DECISIONS, counted, duration, outcomeOf, when } from "./words.js";

const PAGE = 50;

export function history(signal, given) {
  const controls = {
    person_id: h("select"),
    source_id: h("select"),
    decision: h("select"),
    since: h("input", { type: "datetime-local" }),
    until: h("input", { type: "datetime-local" }),
  };
  const listing = h("div.card.results.stale");
  const more = button("", () => extend().catch((error) => toast(error.message, "bad")), "Show older");
  const footer = h("footer", more);
  const news = button(".primary", () => reload());
  const clear = button(".quiet", () => (location.hash = "#history"), "Clear filters");
  let before = null;
  let unseen = 0;
  news.hidden = true;

  function offer(name, everything, choices) {
    const chosen = given.get(name) ?? "";
    const all = new Map([["", everything], ...choices]);
    if (!all.has(chosen)) all.set(chosen, name === "person_id" ? "…" : chosen);
    fill(controls[name], [...all].map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
  }

  /** A minute in `until` counts to its end. */
  function filters() {
    const seconds = (name, extra) => (given.get(name) ? Math.max(Date.parse(given.get(name)) / 1000 + extra, 0) || 0 : "");
    const text = (name) => [name, given.get(name) ?? ""];
    return { ...Object.fromEntries(["person_id", "source_id", "decision"].map(text)), since: seconds("since", 0), until: seconds("until", 59.999) };
  }

  function onchange() {
    given = new URLSearchParams(Object.entries(controls).map(([name, { value }]) => [name, value]).filter(([, value]) => value));
    window.history.replaceState(null, "", `#history${given.size ? `?${given}` : "?"}`);
    reload();
  }

  const reload = refresher(async () => {
    const page = await get("/api/results", { ...filters(), limit: PAGE });
    [before, unseen, news.hidden, clear.hidden] = [page.before, 0, true, !given.size];
    footer.hidden = before === null;
    const headings = ["Time", "Decision", "Person", "Source", "File", "Remark"];
    const nothing = given.size
      ? empty("clock", "Nothing matches", "No result passes all of these filters.")
      : empty("clock", "No results yet", "Every scan that the station takes is listed here.");
    fill(listing, page.results.length ? table(headings, page.results.map(row)) : nothing, footer);
  }, signal);

  async function extend() {
    const from = before;
    const page = await get("/api/results", { ...filters(), limit: PAGE, before });
    if (from !== before) return;
    listing.querySelector("tbody")?.append(...page.results.map(row));
    before = page.before;
    footer.hidden = before === null;
  }

  const readChoices = refresher(async () => {
    const [{ people }, { sources }] = await Promise.all([get("/api/people"), get("/api/status")]);
    offer("person_id", "Anyone", people.map(({ person_id, name }) => [person_id, name]));
    offer("source_id", "Any source", sources.map(({ source_id }) => [source_id, source_id]));
  }, signal);

  async function save({ currentTarget: pressed }) {
    pressed.disabled = true;
    try {
      const href = URL.createObjectURL(await call("GET", "/api/results.csv", { query: filters() }));
      h("a", { href, download: "results.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    } catch (error) {
      toast(`The export failed. ${error.message}`, "bad");
    }
    pressed.disabled = false;
  }

  // Rows do not move under the reader: new results are offered instead.
  function count(result) {
    if (!passes(result, filters())) return;
    if (!listing.querySelector("table")) return reload();
    fill(news, `Show ${counted(++unseen, "new result")}`);
    news.hidden = false;
  }

  offer("person_id", "Anyone", []);
  offer("source_id", "Any source", []);
  offer("decision", "Any decision", Object.entries(DECISIONS).map(([value, { word }]) => [value, word]));
  for (const name of ["since", "until"]) controls[name].value = given.get(name) ?? "";
  if (!controls.decision.value || !(controls.decision.value in DECISIONS)) given.delete("decision");
  clear.hidden = !given.size;
  const refresh = () => (reload(), readChoices());
  on("stale", refresh, signal);
  on("result", count, signal);
  if (station.link !== "connecting") refresh();

  const kept = `Results are kept for ${duration(session.keep_days * 86400)}, and pictures for ${duration(session.keep_pictures_minutes * 60)}.`;
  const labels = ["Person", "Source", "Decision", "From", "To"];
  const element = h(
    "div.stack",
    h("div.heading", h("h1", "History"), h("p.soft", kept), h("div.row.push", news, clear, button("", save, icon("download"), "Export CSV"))),
    h("div.card.filters", { role: "search", onchange }, Object.values(controls).map((control, at) => field(labels[at], control))),
    listing,
  );
  return { element };
}

function passes({ source_id, faces, error, time }, wanted) {
  const decisions = error !== null ? ["rejected"] : faces.length ? faces.map(({ identity }) => identity?.decision) : ["no_face"];
  return (
    [source_id, ""].includes(wanted.source_id) &&
    [...decisions, ""].includes(wanted.decision) &&
    [...faces.map(({ identity }) => identity?.person_id), ""].includes(wanted.person_id) &&
    time >= (wanted.since || 0) &&
    time <= (wanted.until === "" ? Infinity : wanted.until)
  );
}

function row(result) {
  const { word, tone, remark } = outcomeOf(result);
  const names = result.faces.map(({ identity }) => identity?.person).filter(Boolean).join(", ");
  return h(
    "tr",
    { "data-seq": result.seq, onclick: () => openResult(result.seq) },
    h("td", h("button.quiet", { title: `Open result ${result.seq}` }, h("time", when(result.time)))),
    h("td", badge(tone, word)),
    h("td.clip", h("bdi", names)),
    h("td", result.source_id, " ", result.origin !== "live" && h("span.tag", result.origin)),
    h("td.clip.soft", { title: result.source }, h("bdi", result.source)),
    h("td.clip.soft.remark", { title: remark }, remark),
  );
}
