// Enrolling one face of a result, and overriding the gates that it fails.
import { call } from "./api.js";
import { h, update } from "./dom.js";
import { personField } from "./fields.js";
import { plainMessage } from "./format.js";
import { form, toast } from "./widgets.js";

export const gateList = (gates) =>
  h(
    "ul.note.doubt.gates",
    { role: "alert" },
    gates.map(({ message }) => h("li", plainMessage(message))),
  );

export function enrolledMessage({ person, added, new_person }) {
  if (!added) return `${person} already has this scan. Nothing was added.`;
  return new_person ? `Enrolled ${person}` : `Added a sample to ${person}`;
}

/**
 * The form, as `{ element, choose }`. It enrols under a typed name, or adds a sample to `person` if one is given.
 *
 * Nothing can be enrolled until `choose(index)` has said which face.
 */
export function enrolForm(seq, person, onEnrolled) {
  const name = person ? null : personField("Enrol this face as");
  const enrol = h("button.primary", { disabled: true }, person ? "Add sample" : "Enrol");
  const anyway = h("button.bad", { hidden: true }, person ? "Add anyway" : "Enrol anyway");
  const refusal = h("div");
  let face = null;
  let failedGates = [];

  // "Anyway" overrides exactly the gates on show, which hold for one face and one name.
  function showGates(gates) {
    failedGates = gates;
    anyway.hidden = !gates.length;
    update(refusal, gates.length > 0 && gateList(gates));
  }

  async function submit(pressed) {
    const whom = person ? { person_id: person.person_id } : { name: name.value() };
    const override = pressed === anyway ? failedGates.map(({ gate }) => gate) : [];
    try {
      toast(enrolledMessage(await call("POST", "/api/people", { json: { ...whom, seq, face, override } })));
      onEnrolled();
    } catch (error) {
      const gates = error.answer?.gates ?? [];
      showGates(gates);
      if (!gates.length) throw error;
    }
  }

  function choose(index) {
    face = index;
    enrol.disabled = false;
    showGates([]);
  }

  const whom = person ? h("p.grow", "Add this face to ", h("strong", h("bdi", person.name))) : name.element;
  const element = form(submit, refusal, h("div.row", whom, enrol, anyway));
  element.oninput = () => showGates([]);
  return { element, choose };
}
