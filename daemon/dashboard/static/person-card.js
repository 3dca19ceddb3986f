// One person on the People view: their samples, and what an admin can do to them.
import { call, isAdmin } from "./api.js";
import { h } from "./dom.js";
import { sourceField } from "./fields.js";
import { counted, percent, when } from "./format.js";
import { portrait } from "./picture.js";
import { readHealth } from "./station.js";
import { pickFiles } from "./upload.js";
import { ask, badge, button, closeDialogs, field, openDialog, reporting, toast } from "./widgets.js";

/** `onForgotten` moves the focus somewhere harmless, once this person has been forgotten. */
export function personCard(person, onForgotten) {
  const { person_id, name, samples } = person;
  const actions = isAdmin() && [
    button("", () => pickFiles({ person }), "Add a sample"),
    button(
      "",
      reporting(() => askToCheck(person)),
      "Check next scan",
    ),
    button("", () => askToRename(person), "Rename"),
    button(".bad.push", () => askToForget(person, onForgotten), "Forget"),
  ];
  return h(
    "section.card.person",
    { "data-key": person_id },
    h("header", h("h2", h("bdi", name))),
    h("div.row", h("a.button", { href: `#history?person_id=${person_id}` }, "Results"), actions),
    h(
      "ul.samples",
      samples.map((sample) => sampleTile(person, sample)),
    ),
  );
}

function sampleTile(person, sample) {
  const { sample_id, origin, enrolled_at, quality, unlike, damaged } = sample;
  const canRemove = isAdmin() && person.samples.length > 1;
  return h(
    "li",
    { "data-key": sample_id },
    portrait(sample_id),
    h("strong", `Sample ${sample_id}`),
    h("bdi", origin),
    h("small.soft", `${when(Date.parse(enrolled_at) / 1000)} · quality ${percent(quality)}`),
    damaged && badge("bad", "Damaged, not used"),
    unlike && badge("doubt", "Unlike the others"),
    canRemove && button("", () => askToRemove(person, sample), "Remove"),
  );
}

function askToRename({ person_id, name }) {
  const input = h("input", { value: name, required: true, maxlength: 200, autocomplete: "off" });
  const submit = () => call("PATCH", `/api/people/${person_id}`, { json: { name: input.value } });
  const help = h("p.soft", "Past results will show the new name too.");
  ask({ title: "Rename", action: "Rename", submit }, field("Name", input), help);
  input.select();
}

function askToRemove({ name }, { sample_id }) {
  const submit = () => call("DELETE", `/api/samples/${sample_id}`);
  const text = h("p.grow", h("bdi", name), " will be recognised from the other samples.");
  const question = { title: `Remove sample ${sample_id}?`, action: "Remove", classes: ".danger", submit };
  ask(question, h("div.row", portrait(sample_id), text));
}

function askToForget({ person_id, name }, onForgotten) {
  async function submit() {
    const answer = await call("DELETE", `/api/people/${person_id}`);
    closeDialogs();
    onForgotten();
    reportForgotten(answer);
  }
  const warning = "Their name, samples and results are erased, and so is every recent picture. This cannot be undone.";
  ask({ title: ["Forget ", h("bdi", name), "?"], action: "Forget", classes: ".danger", submit }, h("p", warning));
}

function reportForgotten({ copies, waiting_scans }) {
  if (!copies.length && !waiting_scans) return toast("Forgotten");
  const unreachable = copies.length > 0 && [
    h("p", "The station cannot reach these recordings, backups and exports, which may still hold this person."),
    h(
      "ul.candidates",
      copies.map((path) => h("li", h("bdi", path))),
    ),
  ];
  const waiting = `Not examined yet, and so possibly of this person: ${counted(waiting_scans, "waiting scan")}.`;
  openDialog(
    "",
    "Forgotten, except in these copies",
    h("div.stack", unreachable, waiting_scans > 0 && h("p", waiting)),
  );
}

async function askToCheck({ person_id, name }) {
  const source = await sourceField();
  async function submit() {
    await call("PUT", `/api/sources/${source.value()}/expectation`, { json: { person_id } });
    readHealth();
    location.hash = "#live";
  }
  const text = h(
    "p",
    "The next live scan within a minute passes only if it shows ",
    h("bdi", name),
    " and nobody else.",
  );
  ask({ title: "Check the next scan", action: "Check", submit }, text, source.element);
}
