// Enrolling at a camera. The station guides the person through some poses, and the source's card shows its prompts.
import { call, get } from "./api.js";
import { h } from "./dom.js";
import { enrolledMessage, gateList } from "./enrol-form.js";
import { personField } from "./fields.js";
import { plainMessage, sentence } from "./format.js";
import { icon } from "./icons.js";
import { ask, button, reporting, toast } from "./widgets.js";

const POLL_MS = 300;

export class GuidedEnrolment {
  /** The station's last report, or null while no enrolment is under way. */
  progress = null;
  #name = "";
  #timer;

  constructor(sourceId, onChange, signal) {
    this.sourceId = sourceId;
    this.onChange = onChange;
    signal.addEventListener("abort", () => this.progress && this.#cancel().catch(() => {}));
  }

  /** Ask for the person's name, and begin. */
  ask() {
    const name = personField("Name");
    const submit = async () => {
      this.#name = name.value();
      this.#show(await call("POST", `/api/sources/${this.sourceId}/enrolment`, { json: { name: name.value() } }));
    };
    const help = h("p.soft", "The person stands alone before the camera, and turns their head as the screen asks.");
    ask({ title: "Enrol at this camera", action: "Start", submit }, name.element, help);
  }

  /** What the card says in place of a verdict, if anything. */
  prompt() {
    if (!this.progress) return null;
    const { state, instruction } = this.progress;
    if (state === "refused") return { tone: "doubt", icon: "warning", title: "Enrolment refused", line: this.#name };
    return {
      tone: "guide",
      icon: "enrol",
      title: `Enrolling ${this.#name}`,
      line: plainMessage(instruction),
      isAdvice: true,
    };
  }

  /** The poses with their ticks, and the gates that the frames failed. */
  strip() {
    if (!this.progress) return null;
    const { state, poses, gates } = this.progress;
    const pose = ({ name, done }) =>
      h(done ? "span.shot.taken.good" : "span.shot", done && icon("tick"), sentence(name));
    const override = async () => {
      this.#show(await call("PATCH", this.#path(), { json: { override: gates.map(({ gate }) => gate) } }));
    };
    const anyway = state === "refused" && button(".bad", reporting(override), "Enrol anyway");
    const buttons = h(
      "div.row.push",
      button(
        "",
        reporting(() => this.#cancel()),
        "Cancel",
      ),
      anyway,
    );
    return h("div.strip.enrolment", state === "refused" && gateList(gates), h("div.row", poses.map(pose), buttons));
  }

  #path() {
    return `/api/enrolments/${this.progress.enrolment_id}`;
  }

  async #cancel() {
    const path = this.#path();
    this.#end();
    await call("DELETE", path);
    toast("The enrolment was cancelled.");
  }

  #end() {
    clearTimeout(this.#timer);
    this.progress = null;
    this.onChange();
  }

  #show(progress) {
    if (progress.state === "enrolled") toast(enrolledMessage(progress.enrolled));
    else if (progress.state === "failed") toast(`Nobody was enrolled. ${plainMessage(progress.instruction)}`, "bad");
    if (!["capturing", "refused"].includes(progress.state)) return this.#end();
    this.progress = progress;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#poll(), POLL_MS);
    this.onChange();
  }

  async #poll() {
    const asked = this.progress;
    const progress = await get(this.#path()).catch((error) => ({ state: "failed", instruction: error.message }));
    if (this.progress === asked) this.#show(progress);
  }
}
