// The log on the People view: who enrolled, renamed or forgot whom, and which tokens were granted or revoked.
import { get } from "./api.js";
import { h, update } from "./dom.js";
import { when } from "./format.js";
import { keepLoaded, serialised } from "./station.js";
import { button, card, table } from "./widgets.js";

const PAGE_ROWS = 20;
const LARGEST_PAGE = 1000;

export function changeLog(signal) {
  const element = h("div.log");
  let wantedRows = PAGE_ROWS;

  const reload = serialised(async () => {
    const edits = [];
    let page = { before: "" };
    while (page.before !== null && edits.length < wantedRows) {
      const limit = Math.min(wantedRows - edits.length, LARGEST_PAGE);
      page = await get("/api/changes", { before: page.before, limit });
      edits.push(...page.changes);
    }
    // Every page has all the tokens' changes. Those from before the oldest edit on show wait for their turn.
    const earliest = page.before === null ? 0 : edits.at(-1).time;
    const changes = [...withNewNames(edits), ...page.token_changes.filter(({ time }) => time >= earliest)];
    changes.sort((a, b) => b.time - a.time);
    const more = page.before !== null && h("footer", button("", showOlder, "Show older"));
    update(
      element,
      changes.length > 0 && card("Changes", table(["Time", "Change", "Name", "By"], changes.map(row)), more),
    );
  }, signal);

  function showOlder() {
    wantedRows += 5 * PAGE_ROWS;
    reload();
  }

  keepLoaded(reload, signal);
  return element;
}

/** An edit has the person's present name. The name that a rename gave is the one that the next rename took away. */
function withNewNames(newestFirst) {
  const nameThen = new Map();
  return newestFirst.map((edit) => {
    const new_name = nameThen.get(edit.person_id) ?? edit.person;
    if (edit.old_name) nameThen.set(edit.person_id, edit.old_name);
    return { ...edit, new_name };
  });
}

function row(change) {
  const name = change.old_name
    ? [h("bdi", change.old_name), " → ", h("bdi", change.new_name)]
    : h("bdi", change.person ?? change.name ?? "–");
  const forced = change.overridden?.length > 0 && h("span.badge.doubt", "Forced");
  return [when(change.time), [describe(change), " ", forced], name, h("bdi", change.by || "–")];
}

function describe({ change, new_person, sample_id, access }) {
  const sample = sample_id ? `Sample ${sample_id}` : "Sample";
  const token = access === "admin" ? "Admin token" : "Read-only token";
  return {
    // An older release did not record which kind of enrolment it was.
    enrolled: new_person ? "New person" : sample_id ? `${sample} added` : "Enrolled",
    renamed: "Renamed",
    sample_removed: `${sample} removed`,
    forgotten: "Forgotten",
    token_granted: `${token} granted`,
    token_revoked: `${token} revoked`,
  }[change];
}
