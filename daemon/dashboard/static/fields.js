// Form fields that offer what the station knows. Each is `{ element, value }`, where `value()` reads it.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { serialised } from "./station.js";
import { field } from "./widgets.js";

const MOST_SUGGESTIONS = 20;

/** A name, typed or picked from the enrolled people that match what has been typed. */
export function personField(label, initial) {
  const suggestions = h("datalist", { id: "enrolled-names" });
  const suggest = serialised(async () => {
    const { people } = await get("/api/people", { search: input.value });
    fill(
      suggestions,
      people.slice(0, MOST_SUGGESTIONS).map(({ name }) => h("option", { value: name })),
    );
  });
  const attributes = { required: true, maxlength: 200, autocomplete: "off", list: suggestions.id, value: initial };
  const input = h("input", { ...attributes, oninput: suggest, onfocus: suggest });
  return { element: h("div.grow", field(label, input), suggestions), value: () => input.value };
}

/** One of the station's present sources that pass `isSuitable`. Throws if there is none. */
export async function sourceField(isSuitable = () => true) {
  const sources = (await get("/api/status")).sources.filter(isSuitable);
  if (!sources.length) throw new Error("The station has no scanner that is suitable for this.");
  const select = h(
    "select",
    sources.map(({ source_id }) => h("option", source_id)),
  );
  return { element: field("Source", select), value: () => select.value };
}
