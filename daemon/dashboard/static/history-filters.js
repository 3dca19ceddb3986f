// The History view's filters. Their values are the parameters of the page's address.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { keepLoaded, serialised } from "./station.js";
import { DECISIONS } from "./verdicts.js";
import { field } from "./widgets.js";

const SHOWN = [
  ["", "Scans and visits"],
  ["visits", "Visits only"],
  ["results", "Scans and every frame"],
];

export class HistoryFilters {
  #selects = { person_id: h("select"), source_id: h("select"), decision: h("select"), show: h("select") };
  #since = new MomentInput("From", "00:00");
  #until = new MomentInput("To", "23:59");

  constructor(parameters, onchange, signal) {
    const { person_id, source_id, decision, show } = this.#selects;
    const decisions = Object.entries(DECISIONS).map(([value, { word }]) => [value, word]);
    // Until the station has listed them, the address's person and source are the only choices.
    const given = (name, text) => (parameters.get(name) ? [[parameters.get(name), text ?? parameters.get(name)]] : []);
    offer(person_id, [["", "Anyone"], ...given("person_id", "…")], parameters.get("person_id"));
    offer(source_id, [["", "Any source"], ...given("source_id")], parameters.get("source_id"));
    offer(decision, [["", "Any decision"], ...decisions], parameters.get("decision"));
    offer(show, SHOWN, parameters.get("show"));
    this.#since.value = parameters.get("since") ?? "";
    this.#until.value = parameters.get("until") ?? "";
    this.onchange = onchange;
    const fields = [
      field("Person", person_id),
      field("Source", source_id),
      field("Decision", decision),
      field("Show", show),
    ];
    this.element = h(
      "div.card.filters",
      { role: "search", onchange },
      fields,
      this.#since.element,
      this.#until.element,
    );
    keepLoaded(
      serialised(() => this.#loadChoices(), signal),
      signal,
    );
  }

  async #loadChoices() {
    const [{ people }, { source_ids }] = await Promise.all([get("/api/people"), get("/api/sources")]);
    const { person_id, source_id } = this.#selects;
    const names = new Map([["", "Anyone"], ...people.map((person) => [person.person_id, person.name])]);
    if (!names.has(person_id.value)) names.set(person_id.value, "Somebody who is not enrolled");
    offer(person_id, [...names], person_id.value);
    const ids = [...new Set(["", ...source_ids, source_id.value])];
    offer(
      source_id,
      ids.map((id) => [id, id || "Any source"]),
      source_id.value,
    );
  }

  /** Each filter's value as the address has it, empty if it is not set. */
  values() {
    const chosen = Object.entries(this.#selects).map(([name, { value }]) => [name, value]);
    return { ...Object.fromEntries(chosen), since: this.#since.value, until: this.#until.value };
  }

  /** The filters as the API takes them. The last minute counts to its end. */
  query() {
    const values = this.values();
    const bounds = { since: this.#since.seconds(0), until: this.#until.seconds(59.999), by_capture_time: true };
    return { ...values, ...bounds, show: values.show || "overview" };
  }

  isFiltering() {
    return Object.values(this.values()).some(Boolean);
  }

  clear() {
    for (const control of [...Object.values(this.#selects), this.#since, this.#until]) control.value = "";
    this.onchange();
  }
}

function offer(select, choices, chosen) {
  fill(
    select,
    choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** A date and an optional time. A single `datetime-local` input has no value at all until both are filled in. */
class MomentInput {
  constructor(label, timeIfBlank) {
    this.timeIfBlank = timeIfBlank;
    this.date = h("input", { type: "date", max: "9999-12-31" });
    this.time = h("input", {
      type: "time",
      "aria-label": `${label}, time of day`,
      onchange: () => this.#fillInToday(),
    });
    this.element = h("div.moment", field(label, this.date), this.time);
  }

  /** A time without a date means today. */
  #fillInToday() {
    const today = new Date();
    if (this.time.value && !this.date.value) this.date.valueAsNumber = today - today.getTimezoneOffset() * 60000;
  }

  get value() {
    return this.date.value && [this.date.value, this.time.value].filter(Boolean).join("T");
  }

  set value(text) {
    const [date, time = ""] = text.split("T");
    this.date.value = date;
    this.time.value = time;
  }

  /** Seconds since 1970 plus `extra`, or "" without a date. */
  seconds(extra) {
    if (!this.date.value) return "";
    return Math.max(Date.parse(`${this.date.value}T${this.time.value || this.timeIfBlank}`) / 1000 + extra, 0);
  }
}
