// The People view: the list of who is enrolled, the chosen person, and the log of changes.
import { setParameters } from "./address.js";
import { get, getIfAny, isAdmin } from "./api.js";
import { changeLog } from "./change-log.js";
import { h, update } from "./dom.js";
import { count, counted } from "./format.js";
import { icon } from "./icons.js";
import { personCard } from "./person-card.js";
import { portrait } from "./picture.js";
import { keepLoaded, serialised } from "./station.js";
import { pickFiles } from "./upload.js";
import { button, empty } from "./widgets.js";

const MOST_LISTED = 200;

export function peopleView(signal, parameters) {
  const searchText = "Find a person";
  const search = h("input", { type: "search", placeholder: searchText, "aria-label": searchText, oninput: onSearch });
  const list = h("ul");
  const overflow = h("footer.soft", { hidden: true });
  const heading = h("h1", { tabindex: -1 }, "People");
  const total = h("p.soft");
  const detail = h("div");
  let found = [];
  let chosenId = parameters.get("person_id");
  // After somebody is forgotten nobody is chosen, so that no other person's Forget button takes their place.
  let choosesFirst = !chosenId;

  function onSearch() {
    choosesFirst = true;
    update(detail);
    reload();
  }

  function choose(personId) {
    if (personId !== chosenId) update(detail);
    chosenId = personId;
    setParameters({ person_id: personId });
    renderList();
    loadChosen();
  }

  const reload = serialised(async () => {
    const text = search.value;
    const { people } = await get("/api/people", { search: text });
    if (signal.aborted || text !== search.value) return;
    found = people;
    if (!text.trim()) update(total, found.length > 0 && `${counted(found.length, "person", "people")} enrolled`);
    const isListed = found.some(({ person_id }) => person_id === chosenId);
    choose(isListed ? chosenId : choosesFirst ? found[0]?.person_id : null);
    if (found.length) choosesFirst = false;
  }, signal);

  const loadChosen = serialised(async () => {
    const personId = chosenId;
    const text = search.value;
    const person = personId && (await getIfAny(`/api/people/${personId}`));
    if (personId !== chosenId || text !== search.value) return;
    update(detail, person ? personCard(person, () => heading.focus()) : h("div.card", placeholder()));
  }, signal);

  function placeholder() {
    if (found.length) return empty("person", "Nobody is chosen", "Choose a person in the list.");
    if (search.value.trim()) return empty("person", "Nobody has that name", "Try a part of it.");
    const help = "Press Enrol beside a scan on the Live view, or enrol from a file.";
    return empty("person", "Nobody is enrolled", isAdmin() ? help : "An admin can enrol people.");
  }

  function renderList() {
    update(list, found.slice(0, MOST_LISTED).map(entry));
    overflow.hidden = found.length <= MOST_LISTED;
    update(overflow, !overflow.hidden && `${count(found.length - MOST_LISTED)} more: type to find them`);
  }

  function entry({ person_id, name, sample_count, sample_id }) {
    const attributes = {
      type: "button",
      "aria-current": person_id === chosenId && "true",
      onclick: () => choose(person_id),
    };
    const text = h("span", h("bdi", name), h("small.soft", counted(sample_count, "sample")));
    return h("li", { "data-key": person_id }, h("button", attributes, portrait(sample_id), text));
  }

  keepLoaded(reload, signal);
  const add =
    isAdmin() && button(".primary.push", () => pickFiles({ enrol: true }), icon("enrol"), "Enrol from a file");
  const listCard = h("div.card.list", h("header", search), list, overflow);
  const columns = h("div.people.stale", listCard, h("div.stack", detail, changeLog(signal)));
  return { element: h("div.stack", h("div.heading", heading, total, add), columns) };
}
