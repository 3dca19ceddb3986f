// One result in a dialog, from which its face can be enrolled.
import { call, get, isAdmin, session } from "./api.js";
import { button, facts, field, fill, form, h, openDialog, toast } from "./dom.js";
import { loadImage, showBlank, showScan } from "./stage.js";
import { on } from "./station.js";
import { adviceOf, decisionOf, duration, nameOf, outcomeOf, percent, sentence, when } from "./words.js";

/** A stream's frames are soon let go. `otherwise` gives the number of a newer one, should this one be gone. */
export async function openResult(seq, { otherwise, ...options } = {}) {
  const read = (number) => get(`/api/results/${number}`, { keep: isAdmin() });
  try {
    const result = await read(seq);
    await showResult(result.picture || !otherwise ? result : await read(otherwise()), options);
  } catch (error) {
    toast(error.message, "bad");
  }
}

/** `enrolAs` puts the cursor in the name field, and may fill it. */
export async function showResult(result, { enrolAs } = {}) {
  const image = await loadImage(result);
  const [stage, about] = [h("div.stage"), h("div.stack")];
  const several = result.faces.length > 1;
  let chosen = Math.max(result.faces.findIndex((face) => face.identity?.decision !== "match"), 0);

  function choose(index) {
    chosen = index;
    const choices = result.faces.map((_, at) => {
      const choice = button("", () => (choose(at), about.querySelector("[aria-pressed=true]").focus()), `Face ${at + 1}`);
      choice.ariaPressed = String(at === index);
      return choice;
    });
    fill(about, several && h("div.row", choices), describe(result, result.faces[index]));
  }

  if (image) showScan(stage, result, image, (face, at) => (several ? `${at + 1} · ${nameOf(face)}` : nameOf(face)), true);
  else if (result.error !== null) showBlank(stage, "There is no picture of a rejected scan", "cross");
  else showBlank(stage, `No picture is kept. They last ${duration(session.keep_pictures_minutes * 60)}, and a stream keeps few.`, "clock");
  choose(chosen);
  const enrolment = isAdmin() && image && result.faces.length > 0 && enrolForm(result.seq, () => chosen, enrolAs, () => dialog.close());
  const title = result.seq < 0 ? "Trial, not recorded" : `Result ${result.seq}`;
  const dialog = openDialog(".result", title, h("div.body", stage, h("div.stack", about, enrolment)));
  if (enrolment && enrolAs !== undefined) enrolment.querySelector("input").focus();

  const open = new AbortController();
  dialog.addEventListener("close", () => open.abort());
  on("person_changed", ({ change }) => change === "forgotten" && dialog.close(), open.signal);
  on("erased", ({ first, last }) => first <= result.seq && result.seq <= last && dialog.close(), open.signal);
}

function describe(result, face) {
  const outcome = result.faces.length > 1 ? { ...decisionOf(face), title: nameOf(face), remark: adviceOf(face) } : outcomeOf(result);
  const angles = face && Object.entries(face.pose).map(([name, degrees]) => `${name} ${Math.round(degrees)}°`);
  const { candidates = [], threshold } = face?.identity ?? {};
  const line = (name, score) => [name, h("span", score.toFixed(2))];
  return [
    h(`div.${outcome.tone}`, h("h3", h("bdi", outcome.title)), outcome.word !== outcome.title && h("p.soft", outcome.word)),
    outcome.remark && h(`p.note.${face ? "doubt" : "bad"}`, outcome.remark),
    facts([
      result.seq > 0 && ["Time", when(result.time)],
      result.seq > 0 && ["Source", result.origin === "live" ? result.source_id : `${result.source_id} (${result.origin})`],
      result.source && ["File", h("bdi", result.source)],
      face && ["Quality", percent(face.quality.score)],
      face && ["Pose", sentence(angles.join(", "))],
    ]),
    candidates.length > 0 &&
      h(
        "ul.candidates",
        { "aria-label": "The most alike people" },
        threshold != null && h("li.soft", line("A match needs", threshold)),
        candidates.map(({ person, score }) => h("li", line(h("bdi", person), score))),
      ),
  ];
}

function enrolForm(seq, chosenFace, enrolAs, done) {
  const anyway = h("button.bad", { hidden: true }, "Enrol anyway");
  const name = h("input", { required: true, maxlength: 200, autocomplete: "off", value: enrolAs, oninput: () => (anyway.hidden = true) });
  async function enrol(submitter) {
    const json = { name: name.value, seq, face: chosenFace(), force: submitter === anyway };
    await call("POST", "/api/people", { json }).catch((error) => {
      anyway.hidden = json.force || error.status !== 400;
      throw error;
    });
    toast(`Enrolled ${name.value}`);
    done();
  }
  return form(enrol, h("div.row", field("Enrol this face as", name), h("button.primary", "Enrol"), anyway));
}
