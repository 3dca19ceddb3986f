// Sittings: starting and ending one, and the strip on a source's card that says which shot comes next.
import { call, get, isAdmin } from "./api.js";
import { h } from "./dom.js";
import { personField, sourceField } from "./fields.js";
import { icon } from "./icons.js";
import { keepLoaded, on, serialised } from "./station.js";
import { ask, button, reporting, toast } from "./widgets.js";

// Starting a sitting is no event of the journal, so one that is started elsewhere is noticed this much later.
const POLL_MS = 5000;
const studyChanges = new EventTarget();

/** Call `render` with the study, now and whenever it may have changed. */
export function watchStudy(render, signal) {
  const load = serialised(async () => render(await get("/api/study")), signal);
  const timer = setInterval(() => document.hidden || load(), POLL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  studyChanges.addEventListener("change", load, { signal });
  on("result", ({ sitting }) => sitting && load(), signal);
  keepLoaded(load, signal);
}

async function changeSitting(method, sourceId, path, json) {
  const study = await call(method, `/api/sources/${sourceId}/sitting${path}`, { json });
  studyChanges.dispatchEvent(new Event("change"));
  return study;
}

/** End a source's sitting or start the next, and say what the participant who leaves still lacks. */
async function replaceSitting(method, sourceId, json) {
  const personAt = ({ sittings }) => sittings.find(({ source_id }) => source_id === sourceId)?.person_id;
  const leavingId = personAt(await get("/api/study"));
  const study = await changeSitting(method, sourceId, "", json);
  const leaving = leavingId !== personAt(study) && study.participants.find(({ person_id }) => person_id === leavingId);
  if (leaving?.missing?.length) toast(`${leaving.name} still lacks: ${leaving.missing.join(", ")}`, "bad");
}

/** Ask for the participant, and for the source unless it is given. */
export async function askForSitting({ sourceId, name } = {}) {
  const source = sourceId ? { value: () => sourceId } : await sourceField(({ policy }) => policy !== "latest");
  const participant = personField("Participant", name);
  async function submit() {
    await replaceSitting("PUT", source.value(), { name: participant.value() });
    location.hash = "#live";
  }
  const help = h("p.soft", "Every scan is checked against them until the sitting ends.");
  ask({ title: "Start a sitting", action: "Start", submit }, participant.element, source.element, help);
}

/** The participant, the shot that is due, and a tick for each that has been taken. */
export function sittingStrip({ source_id, participant, person_id, next_shot }, { shots, participants }) {
  const scans = participants.find((each) => each.person_id === person_id)?.scans ?? [];
  function shotButton({ name }) {
    const isTaken = scans.some(({ shot }) => shot === name);
    const attributes = {
      type: "button",
      title: isTaken ? `Retake ${name}` : `Take ${name} next`,
      disabled: !isAdmin(),
      "aria-current": name === next_shot && "step",
      onclick: reporting(() => changeSitting("PUT", source_id, "/next-shot", { shot: name })),
    };
    return h(isTaken ? "button.shot.taken.good" : "button.shot", attributes, isTaken && icon("tick"), h("bdi", name));
  }
  const end =
    isAdmin() &&
    button(
      ".push",
      reporting(() => replaceSitting("DELETE", source_id)),
      "End sitting",
    );
  const withoutNext = shots.length ? "All shots taken" : `Scans kept: ${scans.length}`;
  const next = h("strong", next_shot ? ["Next: ", h("bdi", next_shot)] : withoutNext);
  return h(
    "div.strip.sitting",
    h("div.row", next, h("span.participant", h("bdi", participant), !person_id && " (new)"), end),
    shots.length > 0 && h("div.row", shots.map(shotButton)),
  );
}
