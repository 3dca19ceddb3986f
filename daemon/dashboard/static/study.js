// The Study view: the table of participants by shots, which shows what is still missing.
import { download, isAdmin } from "./api.js";
import { h, update } from "./dom.js";
import { counted, when } from "./format.js";
import { icon } from "./icons.js";
import { openResult } from "./result.js";
import { askForSitting, watchStudy } from "./sitting.js";
import { badge, button, empty, reporting, table } from "./widgets.js";

export function studyView(signal) {
  const summary = h("p.soft");
  const body = h("div.card.study.stale");

  function render({ shots, sittings, participants }) {
    const incomplete = participants.filter(({ missing }) => missing.length).length;
    const total = counted(participants.length, "participant");
    update(summary, participants.length > 0 && `${total}${incomplete ? `, ${incomplete} with shots missing` : ""}`);
    if (!participants.length) {
      const help = "A sitting checks every scan from a scanner against one participant, and keeps the good ones.";
      return update(body, empty("person", "No sittings yet", help));
    }
    const headings = [
      "Participant",
      ...shots.map(({ name }) => ` ${name}`),
      shots.length ? "Other scans" : "Scans",
      "#",
    ];
    update(
      body,
      table(
        headings,
        participants.map((participant) => row(participant, shots, sittings)),
      ),
    );
  }

  watchStudy(render, signal);
  const save = button(
    "",
    reporting(() => download("/api/study.csv")),
    icon("download"),
    "Export CSV",
  );
  const start =
    isAdmin() &&
    button(
      ".primary",
      reporting(() => askForSitting()),
      icon("enrol"),
      "Start a sitting",
    );
  const heading = h("div.heading", h("h1", "Study"), summary, h("div.row.push", save, start));
  return { element: h("div.stack", heading, body) };
}

function row({ person_id, name, scans, missing }, shots, sittings) {
  const sitting = sittings.find((each) => each.person_id === person_id);
  const shotCell = (shot) => {
    const scan = scans.find((each) => each.shot === shot.name);
    return h("td", scan ? scanButton(scan) : badge("doubt", "Missing"));
  };
  const others = scans.filter((scan) => !shots.some((shot) => shot.name === scan.shot));
  const resume =
    isAdmin() &&
    missing.length > 0 &&
    button(
      "",
      reporting(() => askForSitting({ name })),
      "Continue",
    );
  return h(
    "tr",
    { "data-key": person_id },
    h("th", { scope: "row" }, h("bdi", name)),
    shots.map(shotCell),
    h("td", others.map(scanButton)),
    h("td.number", sitting ? h("span.tag", `At ${sitting.source_id}`) : resume),
  );
}

function scanButton({ seq, file, captured_at, confirmed }) {
  const title = [file, when(captured_at), !confirmed && "too far turned to be recognised"].filter(Boolean).join(" · ");
  const attributes = { type: "button", title, onclick: () => openResult(seq) };
  return h("button.quiet.taken.good", attributes, icon("tick"), confirmed ? "Taken" : "Taken, unconfirmed");
}
