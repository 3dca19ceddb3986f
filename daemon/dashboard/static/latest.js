// The list of latest scans and visits on the Live view. It does not fade, so it names nobody.
import { fill, h, update } from "./dom.js";
import { when, withoutFileName } from "./format.js";
import { icon } from "./icons.js";
import { openResult } from "./result.js";
import { trackVerdict, verdictOf, visitVerdict } from "./verdicts.js";

export const LATEST_LINES = 50;
const WEAKEST_FIRST = ["undecided", "unknown", "match"];

export class LatestList {
  /** Each line's element. A scan's key is its number, and a visit's is its source and track. */
  #lines = new Map();
  #list = h("ol");
  #placeholder = h("p.empty", "Scans appear here as they come.");
  element = h(
    "section.card.activity",
    { "aria-label": "Latest scans" },
    h("header", h("h2", "Latest")),
    this.#list,
    this.#placeholder,
  );

  /** Start again from some results and visits, oldest first. */
  reset(events) {
    this.#lines.clear();
    fill(this.#list);
    this.#placeholder.hidden = false;
    for (const event of events) this.add(event);
  }

  add(event) {
    if (event.type === "left") {
      const time = event.visit?.entered_at ?? event.time;
      this.#show(trackKey(event, event.track), event, visitVerdict(event), event.visit?.best_seq, time);
    } else if (!event.stream || event.expected) {
      this.#remove(String(event.replaces));
      this.#show(String(event.seq), event, verdictOf(event), event.seq, event.time);
    } else {
      for (const face of event.faces.filter(({ track }) => track != null)) this.#showTrack(event, face);
    }
  }

  /** A visit that is under way has one line, which keeps the strongest decision so far. */
  #showTrack(result, { track, identity }) {
    const key = trackKey(result, track);
    const decision = identity?.decision ?? "undecided";
    const strength = WEAKEST_FIRST.indexOf(decision);
    if (strength <= (this.#lines.get(key)?.strength ?? -1)) return;
    this.#show(key, result, { ...trackVerdict(decision), advice: "Here now" }, result.seq, result.time).strength =
      strength;
  }

  #show(key, { source_id, origin, source = "" }, { word, tone, icon: iconName, advice }, seq, time) {
    if (!this.#lines.has(key)) {
      this.#lines.set(key, h("li"));
      this.#list.prepend(this.#lines.get(key));
    }
    const line = this.#lines.get(key);
    const about = [source_id, origin !== "live" && origin, withoutFileName(advice, source)].filter(Boolean).join(" · ");
    const attributes = { type: "button", disabled: !seq, onclick: () => openResult(seq) };
    line.dataset.seq = seq;
    update(
      line,
      h(`button.${tone}`, attributes, icon(iconName), h("span", word), h("time", when(time)), h("small", about)),
    );
    if (this.#lines.size > LATEST_LINES) this.#remove(this.#lines.keys().next().value);
    this.#placeholder.hidden = true;
    return line;
  }

  #remove(key) {
    this.#lines.get(key)?.remove();
    this.#lines.delete(key);
  }
}

const trackKey = ({ source_id }, track) => `${source_id}/${track}`;
