// One source on the Live view: its verdict and its latest picture. A name is on show only while the verdict lasts.
import { getIfAny, isAdmin, session } from "./api.js";
import { button, h, icon, refill } from "./dom.js";
import { openResult } from "./result.js";
import { loadImage, showBlank, showScan } from "./stage.js";
import { now, refresher, station } from "./station.js";
import { nameOf, outcomeOf, sentence, when } from "./words.js";

const SCAN_PICTURES_PER_S = 4;
const FADE_MS = 500;
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
const secondsLeft = (result) => result.time + session.verdict_s - now();

export const healthOf = (id) => station.health?.sources.find(({ source_id }) => source_id === id);
export const isStream = (id) => healthOf(id)?.policy === "latest";

export class SourceCard {
  #latest = null;
  #wanted = null;
  #pictured = null;
  #timers = {};

  constructor(id, signal) {
    this.id = id;
    this.verdict = h("div.verdict", { role: "status" });
    this.stage = h("div.stage");
    this.tags = h("span.row");
    this.enrol = button(".push", () => this.enrolShown(), icon("enrol"), "Enrol");
    const header = h("header", h("h2", id), this.tags, isAdmin() && this.enrol);
    this.element = h("section.card.source", { "aria-label": id }, header, this.verdict, this.stage);
    this.fetchPicture = refresher(() => this.#fetchPicture(), signal);
    signal.addEventListener("abort", () => Object.values(this.#timers).forEach(clearTimeout));
    this.reset(null);
  }

  /** Forget what is shown, which may name somebody who has been renamed or forgotten since. */
  reset(result) {
    this.#latest = this.#wanted = null;
    if (result) return this.show(result);
    this.#blank("No scan yet");
    this.render();
  }

  show(result) {
    const earlier = this.#latest;
    if (earlier && result.seq <= earlier.seq) return;
    // An old file that is caught up on must not push aside the person who stands at the scanner.
    if (result.origin !== "live" && earlier?.origin === "live" && secondsLeft(earlier) > 0) return;
    // Nor must an earlier scan that took longer than the next.
    if (earlier?.origin === "live" && result.received_at < earlier.received_at && secondsLeft(earlier) > 0) return;
    this.#latest = result;
    // Every open page picks the same frames of a stream, so each picture is made once.
    const rate = isStream(this.id) ? station.picturesPerS : SCAN_PICTURES_PER_S;
    const beat = ({ time }) => Math.floor(time * rate);
    const want = () => ((this.#wanted = result), this.fetchPicture());
    clearTimeout(this.#timers.picture);
    if (earlier && beat(earlier) === beat(result)) this.#after("picture", 1000 / rate, want);
    else want();
    this.render();
  }

  /** A replay that has ended is no scanner to be missed, and gives its room back. */
  get isOver() {
    return this.#hasPlayed() && secondsLeft(this.#latest) <= 0;
  }

  #hasPlayed() {
    return this.#latest?.origin === "replay" && Boolean(station.health) && !healthOf(this.id);
  }

  enrolShown() {
    if (!isAdmin() || this.enrol.disabled) return;
    openResult(this.#pictured.seq, { enrolAs: "", otherwise: isStream(this.id) && (() => this.#latest.seq) });
  }

  render() {
    const result = this.#latest;
    const leftMs = result ? secondsLeft(result) * 1000 : 0;
    const nobody = result?.error === null && !result.faces.length;
    const isNews = leftMs > 0 && result.origin === "live" && !(nobody && isStream(this.id));
    const { tone, icon: name, title, line } = isNews ? announced(result) : this.#resting();
    const style = isNews ? { "--shrink": Math.max(Math.min(16 / title.length, 1), 0.5) } : {};
    this.verdict.className = `verdict ${tone}${isNews ? " shown" : ""}`;
    refill(this.verdict, icon(name), h("div", h("strong", { style, dir: "auto" }, title), line && h(line.length > 60 ? "p.long" : "p", line)));
    const tags = [result && result.origin !== "live" && sentence(result.origin), healthOf(this.id)?.expecting && "Checking the next scan"];
    refill(this.tags, tags.map((text) => text && h("span.tag", text)));
    this.element.classList.toggle("fading", isNews && leftMs <= FADE_MS);
    if (isNews) this.#after("verdict", leftMs > FADE_MS ? leftMs - FADE_MS : leftMs, () => this.render());
    if (isNews && this.#pictured && secondsLeft(this.#pictured) > 0) return;
    for (const label of this.stage.querySelectorAll(".label")) label.remove();
  }

  #resting() {
    const health = healthOf(this.id);
    if (station.lostAt) return { tone: "bad", icon: "warning", title: "No station", line: "Scans are not being shown." };
    if (health?.problem) return { tone: "bad", icon: "warning", title: "Not scanning", line: sentence(health.problem) };
    if (this.#hasPlayed()) return { tone: "plain", icon: "clock", title: "Replay ended", line: this.#lastScan() };
    if (station.health && !health?.connected) return { tone: "doubt", icon: "warning", title: "Not connected", line: this.#lastScan() };
    if (station.health && !station.health.workers.length) return { tone: "doubt", icon: "clock", title: "No worker", line: "Scans wait until one is running." };
    return { tone: "plain", icon: "frame", title: "Ready", line: isStream(this.id) ? "Waiting for a face" : this.#lastScan() };
  }

  #lastScan() {
    if (!this.#latest) return "Waiting for the first scan";
    const { word, remark } = outcomeOf(this.#latest);
    return `Last scan ${when(this.#latest.time)} · ${word}${remark && ` · ${remark}`}`;
  }

  async #fetchPicture() {
    const wanted = this.#wanted;
    if (!wanted) return;
    if (wanted.error !== null) return this.#blank(wanted.source, "cross");
    const result = (await getIfAny(`/api/results/${wanted.seq}`)) ?? {};
    const image = await loadImage(result);
    if (!this.#wanted) return;
    if (!image) return this.#wanted === wanted && !this.#isFlowing(wanted) && this.#blank("The picture is no longer kept", "clock");
    this.#pictured = result;
    this.enrol.disabled = !result.faces.length;
    const labelOf = (face) => result.origin === "live" && secondsLeft(result) > 0 && nameOf(face);
    showScan(this.stage, result, image, labelOf, !isStream(this.id));
    const keptMs = (result.time + session.keep_pictures_minutes * 60 - now()) * 1000;
    this.#after("expiry", keptMs, () => this.#blank("The picture is no longer kept", "clock"));
  }

  #isFlowing(result) {
    return isStream(this.id) && this.#latest !== result;
  }

  #blank(text, name) {
    clearTimeout(this.#timers.expiry);
    this.#pictured = null;
    this.enrol.disabled = true;
    showBlank(this.stage, text, name);
  }

  #after(purpose, ms, act) {
    clearTimeout(this.#timers[purpose]);
    this.#timers[purpose] = setTimeout(act, Math.min(ms, LONGEST_TIMEOUT_MS));
  }
}

function announced(result) {
  const { word, title, remark, ...look } = outcomeOf(result);
  const plain = { Unknown: "Not enrolled here", "No face": "Face the scanner and scan again" }[word];
  return { ...look, title, line: word === title ? remark || plain : [word, look.tone !== "good" && remark].filter(Boolean).join(" · ") };
}
