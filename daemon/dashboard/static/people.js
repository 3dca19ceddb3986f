// The People view: who is enrolled, their samples, and who changed what.
import { call, get, getIfAny, isAdmin } from "./api.js";
import { ask, button, card, empty, field, fill, h, icon, openDialog, table, toast } from "./dom.js";
import { on, readHealth, refresher, station } from "./station.js";
import { pickFiles } from "./upload.js";
import { count, counted, percent, when } from "./words.js";

const LISTED = 200;
const CHANGES = { enrolled: "Enrolled", renamed: "Renamed", sample_removed: "Sample removed", forgotten: "Forgotten" };
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function people(signal) {
  const search = h("input", { type: "search", placeholder: "Find a person", "aria-label": "Find a person", oninput: () => showList() });
  const [list, overflow, total] = [h("ul"), h("footer.soft"), h("p.soft")];
  const [detail, changes, body] = [h("div"), h("div"), h("div.stack.stale")];
  const columns = h("div.people", h("div.card.list", h("header", search), list, overflow), h("div.stack", detail, changes));
  const nobody = h("div.card", empty("person", "Nobody is enrolled", isAdmin() ? "Press Enrol beside a scan on the Live view, or enrol from a file." : "An admin can enrol people."));
  let everyone = [];
  let chosenId = null;

  function showList() {
    const found = everyone.filter(({ name }) => folded(name).includes(folded(search.value.trim())));
    const hadFocus = list.contains(document.activeElement);
    fill(list, found.slice(0, LISTED).map(entry));
    overflow.hidden = found.length > 0 && found.length <= LISTED;
    fill(overflow, found.length ? `${count(found.length - LISTED)} more: type to find them` : "Nobody has that name");
    if (hadFocus) list.querySelector("[aria-current]")?.focus();
  }

  function entry({ person_id, name, sample_count }) {
    const onclick = () => ((chosenId = person_id), showList(), showChosen());
    const samples = h("small.soft.push", counted(sample_count, "sample"));
    return h("li", h("button", { onclick, "aria-current": person_id === chosenId && "true" }, initials(name), h("bdi", name), samples));
  }

  const showChosen = refresher(async () => {
    const person = chosenId && (await getIfAny(`/api/people/${chosenId}`));
    const focused = detail.contains(document.activeElement) && document.activeElement.textContent;
    fill(detail, person && personCard(person));
    [...detail.querySelectorAll("a, button")].find(({ textContent }) => textContent === focused)?.focus();
  }, signal);

  const reload = refresher(async () => {
    const answer = await get("/api/people");
    everyone = answer.people;
    if (!everyone.some(({ person_id }) => person_id === chosenId)) chosenId = everyone[0]?.person_id;
    fill(total, everyone.length > 0 && `${counted(everyone.length, "person", "people")} enrolled`);
    const rows = answer.changes.slice(0, 20).map(({ time, change, person, by }) => [when(time), CHANGES[change], h("bdi", person ?? "–"), h("bdi", by)]);
    fill(changes, rows.length > 0 && card("Latest changes", table(["Time", "Change", "Person", "By"], rows)));
    if (!everyone.length) fill(body, nobody, changes);
    else if (!body.contains(columns)) (detail.after(changes), fill(body, columns));
    showList();
    showChosen();
  }, signal);

  on("stale", reload, signal);
  if (station.link !== "connecting") reload();
  const add = isAdmin() && button(".primary.push", () => pickFiles({ enrolAs: "" }), icon("enrol"), "Enrol from a file");
  return { element: h("div.stack", h("div.heading", h("h1", "People"), total, add), body) };
}

function initials(name) {
  const words = name.split(/[\s_-]+/).filter(Boolean);
  const letters = [words[0], words.length > 1 && words.at(-1)].map((word) => (word ? [...word][0] : ""));
  const number = name.match(/\d{1,2}$/)?.[0];
  return h("span.initials", { "aria-hidden": "true" }, number ?? letters.join("").toUpperCase());
}

function personCard(person) {
  const { person_id, name, samples } = person;
  const removal = (sample) => isAdmin() && samples.length > 1 && button(".quiet", () => removeSample(name, sample), "Remove");
  const rows = samples.map((sample, at) => [at + 1, when(Date.parse(sample.enrolled_at) / 1000), percent(sample.quality), removal(sample)]);
  const actions = isAdmin() && [
    button("", () => pickFiles({ enrolAs: name }), "Add a sample"),
    button("", () => expect(person), "Check next scan"),
    button("", () => rename(person), "Rename"),
    button(".bad.push", () => forget(person), "Forget"),
  ];
  return h(
    "section.card.person",
    h("header", initials(name), h("h2", h("bdi", name))),
    h("div.row", h("a.button", { href: `#history?person_id=${person_id}` }, "Results"), actions),
    table(["Sample", "Enrolled", "#Quality", "#"], rows),
  );
}

function rename({ person_id, name }) {
  const input = h("input", { value: name, required: true, maxlength: 200, autocomplete: "off" });
  const act = () => call("PATCH", `/api/people/${person_id}`, { json: { name: input.value } });
  ask({ title: "Rename", action: "Rename", act }, field("Name", input), h("p.soft", "Past results will show the new name too."));
  input.select();
}

function removeSample(name, { sample_id }) {
  const act = () => call("DELETE", `/api/samples/${sample_id}`);
  ask({ title: "Remove this sample?", action: "Remove", look: ".danger", act }, h("p", h("bdi", name), " will be recognised from the other samples."));
}

function forget({ person_id, name }) {
  async function act() {
    const { copies } = await call("DELETE", `/api/people/${person_id}`);
    if (!copies.length) return toast("Forgotten");
    const paths = h("ul.candidates", copies.map((path) => h("li", h("bdi", path))));
    openDialog("", "Forgotten, but for these copies", h("div.stack", h("p", "The station cannot reach its recordings and backups, which may still hold this person."), paths));
  }
  const warning = "Their name, samples and results are erased, and so is every picture that the station holds. This cannot be undone.";
  ask({ title: ["Forget ", h("bdi", name), "?"], action: "Forget", look: ".danger", act }, h("p", warning));
}

async function expect({ person_id, name }) {
  await readHealth();
  const ids = station.health?.sources.map(({ source_id }) => source_id) ?? [];
  const source = h("select", { required: true }, ids.map((id) => h("option", id)));
  async function act() {
    await call("PUT", `/api/sources/${source.value}/expectation`, { json: { person_id } });
    readHealth();
    location.hash = "#live";
  }
  const about = h("p", "The next live scan within a minute passes only if it shows ", h("bdi", name), " and nobody else.");
  ask({ title: "Check the next scan", action: "Check", act }, about, field("Source", source));
}
