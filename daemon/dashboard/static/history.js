// The History view: past results and visits, filtered, and the same as CSV.
import { currentAddress, setParameters } from "./address.js";
import { download, get, session } from "./api.js";
import { h, update } from "./dom.js";
import { counted, duration, when } from "./format.js";
import { HistoryFilters } from "./history-filters.js";
import { icon } from "./icons.js";
import { openResult } from "./result.js";
import { keepLoaded, on, serialised } from "./station.js";
import { failsCheck, verdictOf, visitVerdict } from "./verdicts.js";
import { badge, button, empty, reporting, table } from "./widgets.js";

const PAGE_ROWS = 50;
const LARGEST_PAGE = 1000;
const MOST_COUNTED = 100;
const COUNT_INTERVAL_MS = 2000;
const HEADINGS = ["Time", "Decision", "Person", "Source", "File", "Remark"];

/** Where the reader is in the list: the rows below `before` that are loaded, and how far the page is scrolled. */
const TOP = { before: "", rows: PAGE_ROWS, scrollY: 0 };

export function historyView(signal, parameters) {
  const filters = new HistoryFilters(parameters, () => showTop(), signal);
  const listing = h("div.card.results.stale");
  const total = h("p.soft");
  const actions = h("div.row.push");
  const placeKey = () => `history?${new URLSearchParams(filters.values())}`;
  // The place outlasts a reload and a visit to another view. It holds numbers only.
  let place = JSON.parse(sessionStorage.getItem(placeKey())) ?? TOP;
  let list = null;
  let newCount = 0;

  function savePlace() {
    if (!list || currentAddress().view !== "history") return;
    place = { ...place, scrollY };
    // A reader at the top of the first page comes back to the newest rows.
    if (scrollY || place.rows > PAGE_ROWS) sessionStorage.setItem(placeKey(), JSON.stringify(place));
    else sessionStorage.removeItem(placeKey());
  }

  /** The page of events below a number. `count` also asks how many match in all. */
  const fetchPage = (query, before, limit, count = false) => get("/api/history", { ...query, before, limit, count });

  /** Fetch the rows of the present place again, as names may have changed and rows may have been erased. */
  const reload = serialised(async () => {
    const wanted = place;
    const query = filters.query();
    const loaded = { events: [], before: wanted.before };
    while (loaded.before !== null && loaded.events.length < wanted.rows) {
      const limit = Math.min(wanted.rows - loaded.events.length, LARGEST_PAGE);
      const page = await fetchPage(query, loaded.before, limit, !loaded.events.length);
      loaded.total ??= page.total;
      loaded.events.push(...page.events);
      loaded.before = page.before;
    }
    if (signal.aborted || place.before !== wanted.before || JSON.stringify(query) !== JSON.stringify(filters.query()))
      return;
    const isFirstLoad = !list;
    list = loaded;
    if (!wanted.before) newCount = 0;
    place = { ...place, before: list.events.length ? list.events[0].seq + 1 : "" };
    render();
    if (isFirstLoad) scrollTo(0, wanted.scrollY);
    savePlace();
    if (wanted.before) countNew();
  }, signal);

  async function showOlder() {
    const shown = list;
    const page = await fetchPage(filters.query(), shown.before, PAGE_ROWS);
    if (list !== shown) return;
    list = { ...list, events: [...list.events, ...page.events], before: page.before };
    place = { ...place, rows: Math.max(list.events.length, PAGE_ROWS) };
    render();
    savePlace();
  }

  function showTop() {
    setParameters(filters.values());
    place = TOP;
    list = null;
    reload();
  }

  // Rows do not move under the reader: new ones are counted and offered.
  const countNew = serialised(async () => {
    const shown = list;
    if (!shown) return;
    if (!shown.events.length) reload();
    else {
      const page = await fetchPage(filters.query(), "", MOST_COUNTED);
      if (list?.events[0] !== shown.events[0]) return;
      newCount = page.events.filter(({ seq }) => seq >= place.before).length;
      renderActions();
    }
    await new Promise((resume) => setTimeout(resume, COUNT_INTERVAL_MS));
  }, signal);

  function exportCsv() {
    const { show, ...query } = { ...filters.query(), time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone };
    if (show === "visits") return download("/api/visits.csv", query);
    return download("/api/results.csv", { ...query, show, first_face: 1 });
  }

  function renderActions() {
    const amount = newCount < MOST_COUNTED ? counted(newCount, "new result") : "many new results";
    const news = newCount > 0 && button(".primary", showTop, `Show ${amount}`);
    const clear = filters.isFiltering() && button(".quiet", () => filters.clear(), "Clear filters");
    update(actions, news, clear);
  }

  function render() {
    const nothing = filters.isFiltering()
      ? empty("clock", "Nothing matches", "No result passes all of these filters.")
      : empty("clock", "No results yet", "Every scan that the station takes is listed here.");
    const more = list.before !== null && h("footer", button("", reporting(showOlder), "Show older"));
    update(listing, list.events.length ? table(HEADINGS, list.events.map(row)) : nothing, more);
    update(total, filters.isFiltering() ? counted(list.total, "match", "matches") : counted(list.total, "result"));
    renderActions();
  }

  addEventListener("scroll", savePlace, { signal });
  on(
    "result",
    ({ stream, expected }) => (!stream || expected || filters.query().show === "results") && countNew(),
    signal,
  );
  on("left", countNew, signal);
  keepLoaded(reload, signal);
  renderActions();
  const retention = h(
    "p.soft.footnote",
    `Results are kept for ${duration(session.keep_days * 86400)}, `,
    `and pictures for ${duration(session.keep_pictures_minutes * 60)}.`,
  );
  const exportButton = button("", reporting(exportCsv), icon("download"), "Export CSV");
  const heading = h("div.heading", h("h1", "History"), total, actions, exportButton);
  return { element: h("div.stack", heading, filters.element, listing, retention) };
}

function row(event) {
  const isVisit = event.type === "left";
  const { word, tone, advice } = isVisit ? visitVerdict(event) : verdictOf(event);
  const seq = isVisit ? event.visit?.best_seq : event.seq;
  const names = isVisit ? [event.person] : event.faces.map(({ identity }) => identity?.person);
  const remark = failsCheck(event) && event.expected?.person ? `Expected ${event.expected.person}` : advice;
  const time = h("time", when(event.visit?.entered_at ?? event.captured_at));
  return h(
    "tr",
    { "data-key": event.seq, "data-seq": seq, onclick: () => seq && openResult(seq) },
    h("td", seq ? h("button.quiet", { type: "button", title: `Open result ${seq}` }, time) : time),
    h("td", badge(tone, word)),
    h("td.clip", h("bdi", names.filter(Boolean).join(", ") || event.expected?.seen_person)),
    h("td", event.source_id, " ", event.origin !== "live" && h("span.tag", event.origin)),
    h("td.clip.soft", { title: event.source }, isVisit ? h("span.tag", "Visit") : h("bdi", event.source)),
    h("td.clip.soft.remark", { title: remark }, remark),
  );
}
