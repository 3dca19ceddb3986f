// One result in a dialog, from which its face can be enrolled. An open result is part of the page's address.
import { addressWith, currentAddress, setParameters } from "./address.js";
import { get, getIfAny, isAdmin, session } from "./api.js";
import { h, update } from "./dom.js";
import { enrolForm } from "./enrol-form.js";
import { duration, percent, plainMessage, sentence, when } from "./format.js";
import { loadImage, showBlank, showScan } from "./picture.js";
import { on, serialised } from "./station.js";
import { faceVerdict, verdictOf } from "./verdicts.js";
import { facts, openDialog, toast } from "./widgets.js";

const DEFECTS = { holes: "holes", cover: "face covered", movement: "movement", scale: "wrong scale" };

/** The result that the address names, as `{ seq, dialog }`. It has no dialog while it is being fetched. */
let opened = null;

const seqInAddress = () => currentAddress().parameters.get("result");

/** Open a result as a step that the Back button undoes. `options` are those of `showResult`. */
export function openResult(seq, options) {
  if (seqInAddress()) setParameters({ result: seq });
  else history.pushState({ openedResult: true }, "", addressWith({ result: seq }));
  followResultInAddress(options);
}

/** Open or close the dialog so that it agrees with the address. */
export async function followResultInAddress(options) {
  const seq = seqInAddress();
  if (seq === (opened?.seq ?? null)) return;
  opened?.dialog?.close();
  const opening = seq && { seq };
  opened = opening;
  if (!seq) return;
  try {
    // Keeping a stream's frame leaves time to enrol from it.
    const result = /^\d{1,15}$/.test(seq) && (await getIfAny(`/api/results/${seq}`, { keep: isAdmin() }));
    if (!result) throw new Error("This result is no longer kept.");
    const image = await loadImage(result.picture?.url);
    if (opened !== opening) return;
    opening.dialog = openResultDialog(result, image, options);
    opening.dialog.closed.onabort = () => leaveAddress(opening);
  } catch (error) {
    toast(error.message, "bad");
    leaveAddress(opening);
  }
}

function leaveAddress(closed) {
  if (opened !== closed) return;
  opened = null;
  if (seqInAddress() !== closed.seq) return;
  if (history.state?.openedResult) history.back();
  else setParameters({ result: null });
}

/** Show a tried scan's result. `enrol` puts the cursor in the name field, and `person` adds a sample to them. */
export async function showResult(result, options) {
  openResultDialog(result, await loadImage(result.picture?.url), options);
}

function openResultDialog(result, image, { enrol, person } = {}) {
  const stage = h("div.stage");
  const about = h("div.stack");
  const hasSeveral = result.faces.length > 1;
  const canEnrol = isAdmin() && image && result.faces.length > 0;
  const enrolment = canEnrol && enrolForm(result.seq, person, () => dialog.close());
  let chosen = null;

  function choose(index) {
    chosen = index;
    if (enrolment) enrolment.choose(index);
    render();
  }

  function markOf(index) {
    const { tone, title } = faceVerdict(result.faces[index], result);
    if (!hasSeveral) return { classes: tone, label: title };
    const choice = chosen === null ? "" : index === chosen ? " chosen" : " passed-over";
    return { classes: `${tone} choosable${choice}`, label: `${index + 1} · ${title}`, onclick: () => choose(index) };
  }

  function render() {
    if (image) showScan(stage, result.picture, image, markOf, true);
    else showBlank(stage, ...whyNoPicture(result));
    const faceButton = (_, index) =>
      h(
        "button",
        { type: "button", "aria-pressed": String(index === chosen), onclick: () => choose(index) },
        `Face ${index + 1}`,
      );
    const prompt = chosen === null && h("strong", canEnrol ? "Choose the face to enrol" : "Choose a face");
    update(about, hasSeveral && h("div.row", result.faces.map(faceButton), prompt), describe(result, chosen));
  }

  if (result.faces.length === 1) choose(0);
  else render();
  const title = result.seq < 0 ? "Trial, not recorded" : `Result ${result.seq}`;
  const dialog = openDialog(".result", title, h("div.body", stage, h("div.stack", about, enrolment?.element)));
  if (enrolment && (enrol || person) && !hasSeveral) enrolment.element.querySelector("input, button").focus();

  // Names are those of the moment, and an erased result goes.
  const reload = serialised(async () => {
    const fresh = await getIfAny(`/api/results/${result.seq}`);
    if (fresh?.faces.length !== result.faces.length) return dialog.close();
    result = { ...fresh, picture: result.picture };
    render();
  }, dialog.closed);
  on("person_changed", ({ change }) => change === "forgotten" && dialog.close(), dialog.closed);
  if (result.seq > 0) on("stale", reload, dialog.closed);
  return dialog;
}

function whyNoPicture({ error }) {
  if (error !== null) return ["A rejected scan has no picture", "cross"];
  return [
    `No picture is kept. They last ${duration(session.keep_pictures_minutes * 60)}, and a stream keeps few.`,
    "clock",
  ];
}

/** The verdict and the figures, of the chosen face if there is one. */
function describe(result, chosen) {
  const face = result.faces[chosen];
  const verdict = face && result.faces.length > 1 ? faceVerdict(face, result) : verdictOf(result);
  const subtitle = verdict.detail || (verdict.word !== verdict.title && verdict.word);
  const notes = new Set([verdict.advice, ...result.warnings.map(plainMessage)].filter(Boolean));
  const isRecorded = result.seq > 0;
  return [
    h(`div.${verdict.tone}`, h("h3", h("bdi", verdict.title)), subtitle && h("p.soft", subtitle)),
    [...notes].map((note) => h(`p.note.${result.error === null ? "doubt" : "bad"}`, note)),
    facts([
      isRecorded && ["Time", when(result.captured_at)],
      isRecorded && ["Source", result.origin === "live" ? result.source_id : `${result.source_id} (${result.origin})`],
      result.source && ["File", h("bdi", result.source)],
      result.expected?.person && ["Checked against", h("bdi", result.expected.person)],
      result.replaces && [
        "Replaces",
        h("a", { href: addressWith({ result: result.replaces }) }, `Result ${result.replaces}`),
      ],
      ...(face ? faceFacts(face) : []),
    ]),
    face?.identity?.candidates.length > 0 && candidateList(face.identity),
  ];
}

function faceFacts({ quality, pose, identity }) {
  const angles = Object.entries(pose).map(([name, degrees]) => `${name} ${Math.round(degrees)}°`);
  const defects = quality.fitness?.defects.map((defect) => DEFECTS[defect] ?? defect);
  return [
    identity?.evidence?.length > 0 && ["Decided by", sentence(identity.evidence.join(" and "))],
    ["Quality", percent(quality.score)],
    defects && ["Fit for study", defects.length ? `No: ${defects.join(", ")}` : "Yes"],
    ["Pose", sentence(angles.join(", "))],
  ];
}

function candidateList({ candidates, threshold }) {
  const line = (name, score) => [name, h("span", score.toFixed(2))];
  return h(
    "ul.candidates",
    { "aria-label": "The most alike people" },
    threshold != null && h("li.soft", line("A match needs", threshold)),
    candidates.map(({ person, score }) => h("li", line(h("bdi", person), score))),
  );
}
