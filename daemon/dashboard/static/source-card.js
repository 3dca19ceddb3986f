// One source on the Live view: its verdict and its latest picture. A name is on show only while the verdict lasts.
import { call, getIfAny, isAdmin, session } from "./api.js";
import { h, update } from "./dom.js";
import { counted, plainMessage, sentence, when, withoutFileName } from "./format.js";
import { GuidedEnrolment } from "./guided-enrolment.js";
import { icon } from "./icons.js";
import { loadImage, showBlank, showScan } from "./picture.js";
import { openResult } from "./result.js";
import { askForSitting, sittingStrip } from "./sitting.js";
import { isStream, now, problemsOf, readHealth, serialised, sourceHealth, station } from "./station.js";
import { DECISIONS, faceVerdict, verdictOf } from "./verdicts.js";
import { button, reporting } from "./widgets.js";

const FADE_MS = 500;
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
// A scan that has waited this long for its result is worth a word.
const NOTICEABLE_LAG_S = 1;
const LONG_LINE = 56;
// The alerts' own messages may quote a file's name, so a card gives only these.
const PROBLEM_TITLES = {
  stream_frozen: "Camera frozen",
  scans_rejected: "Scans are failing",
  faces_distorted: "Faces are distorted",
};

const secondsLeft = (result) => result.time + session.verdict_s - now();
const madeAt = (result) => result.made_at ?? result.received_at;
/** Equal for two frames of a stream in which the same people have the same verdicts. */
const peopleIn = ({ faces }) => String(faces.map(({ track, identity }) => [track, identity?.person_id]).sort());

export class SourceCard {
  /** The result whose verdict the card gives. */
  latest = null;
  /** The result whose picture is on show, and the one whose picture should be. */
  #pictured = null;
  #wanted = null;
  #isExpired = false;
  /** The last result that answered a check. */
  #checked = null;
  #study = null;
  #turn = { beganAt: 0 };
  #timers = {};

  constructor(id, signal) {
    this.id = id;
    this.header = h("header");
    this.verdict = h("div.verdict", { role: "status" });
    this.strips = h("div");
    this.stage = h("div.stage");
    const parts = [this.header, this.verdict, this.strips, this.stage];
    this.element = h("section.card.source", { "aria-label": id }, parts);
    this.enrolment = new GuidedEnrolment(id, () => this.render(), signal);
    this.loadPicture = serialised(() => this.#loadPicture(), signal);
    signal.addEventListener("abort", () => Object.values(this.#timers).forEach(clearTimeout));
    this.reset([]);
  }

  /** Start again from some results, oldest first. What was shown may name somebody who was since forgotten. */
  reset(results) {
    this.latest = null;
    this.#checked = null;
    this.#wanted = null;
    this.#blank("No scan yet");
    for (const result of results) this.show(result);
    this.render();
  }

  show(result) {
    const earlier = this.latest;
    if (earlier && !this.#supersedes(result, earlier)) return;
    this.latest = result;
    if (result.expected) this.#checked = result;
    clearTimeout(this.#timers.picture);
    const want = () => {
      this.#wanted = result;
      this.loadPicture();
    };
    if (!result.stream || !earlier || peopleIn(result) !== peopleIn(earlier)) {
      // A verdict never stands over somebody else's picture.
      if (!result.stream || this.#pictured?.faces.length) this.#blank("");
      want();
    } else {
      // Every open page picks the same frames of a stream, so the station draws each picture once.
      const slotOf = ({ time }) => Math.floor(time * station.picturesPerS);
      if (slotOf(earlier) === slotOf(result)) this.#after("picture", 1000 / station.picturesPerS, want);
      else want();
    }
    this.render();
  }

  #supersedes(result, earlier) {
    if (result.seq <= earlier.seq) return false;
    if (earlier.origin !== "live" || result.replaces === earlier.seq) return true;
    // A file that is rejected or run again long after it appeared says nothing of whoever has been scanned since.
    if ((result.error !== null || result.replaces) && madeAt(result) < madeAt(earlier)) return false;
    // Neither a backlog nor an earlier, slower scan pushes aside the person who stands at the scanner.
    return secondsLeft(earlier) <= 0 || (result.origin === "live" && result.received_at >= earlier.received_at);
  }

  showStudy(study) {
    this.#study = study;
    this.render();
  }

  /** A replay that has ended is no missing scanner, so its card goes. */
  get isOver() {
    return this.#isEndedReplay() && secondsLeft(this.latest) <= 0;
  }

  #isEndedReplay() {
    return this.latest?.origin === "replay" && Boolean(station.health) && !sourceHealth(this.id);
  }

  get canEnrol() {
    if (!isAdmin() || this.enrolment.progress || this.#sitting()) return false;
    if (isStream(this.id)) return true;
    return this.latest?.faces.length > 0 && !this.#isOutdated() && !this.#isNextPersonDue() && !this.#isExpired;
  }

  enrol() {
    if (isStream(this.id)) this.enrolment.ask();
    else openResult(this.latest.seq, { enrol: true });
  }

  /** Whether a file that is newer than the latest result is being written, or is incomplete. */
  #isFileArriving() {
    const health = sourceHealth(this.id);
    return health?.arriving > 0 && health.arriving_since > (this.latest?.received_at ?? 0);
  }

  /** Whether the latest result is no longer the answer that the operator waits for. */
  #isOutdated() {
    const health = sourceHealth(this.id);
    if (!this.latest || !health || health.stream) return false;
    const isNextScanWaiting = health.waiting > 0 && station.healthAskedAt - health.lag_s > this.latest.time;
    return isNextScanWaiting || this.#isFileArriving();
  }

  #sitting() {
    return this.#study?.sittings.find(({ source_id }) => source_id === this.id);
  }

  /** Note the newest check or sitting. The note outlasts them and this view, and holds only times. */
  #noteTurn() {
    const check = sourceHealth(this.id)?.check;
    const beganAt = Math.max(check?.began_at ?? 0, this.#sitting()?.started_at ?? 0);
    const key = `turn/${this.id}`;
    this.#turn = JSON.parse(sessionStorage.getItem(key)) ?? { beganAt: 0 };
    if (beganAt > this.#turn.beganAt) this.#turn = { beganAt, checkEndsAt: check?.ends_at };
    // A check that went before its time was answered or cancelled.
    else if (!check && station.health && now() < this.#turn.checkEndsAt - 1) this.#turn.checkEndsAt = undefined;
    sessionStorage.setItem(key, JSON.stringify(this.#turn));
  }

  /** A result from before a check or a sitting began would look like its answer. */
  #isNextPersonDue() {
    return this.#turn.beganAt > (this.latest?.time ?? 0);
  }

  #hasCheckRunOut() {
    const { beganAt, checkEndsAt } = this.#turn;
    const result = this.latest;
    const isAnswered = this.#checked?.time > beganAt;
    const isFollowedByScan = result?.faces.length > 0 && result.time > checkEndsAt;
    return now() > checkEndsAt && !isAnswered && !isFollowedByScan;
  }

  /** On a stream one frame answers a check. Its verdict stays for the usual time, or until somebody else appears. */
  #resultToAnnounce() {
    const checked = this.#checked;
    if (!checked?.stream || secondsLeft(checked) <= 0 || checked.time < this.#turn.beganAt) return this.latest;
    const wasChecked = ({ track }) => checked.faces.some((face) => face.track === track);
    return this.latest.faces.every(wasChecked) ? checked : this.latest;
  }

  render() {
    this.#noteTurn();
    const result = this.#resultToAnnounce();
    const isOutdated = this.#isOutdated() || this.#isNextPersonDue();
    const leftMs = result ? secondsLeft(result) * 1000 : 0;
    const isEmptyFrame = result?.stream && result.error === null && !result.faces.length;
    const isNews = leftMs > 0 && result.origin === "live" && !isEmptyFrame && !isOutdated;
    const prompt = this.enrolment.prompt();
    this.#renderVerdict(prompt ?? (isNews ? announcement(result) : this.#status()), Boolean(prompt) || isNews);
    this.#renderControls();
    this.element.classList.toggle("fading", isNews && !prompt && leftMs <= FADE_MS);
    this.element.classList.toggle("outdated", isOutdated);
    if (isNews) this.#after("verdict", leftMs > FADE_MS ? leftMs - FADE_MS : leftMs, () => this.render());
    if (isNews && this.#pictured && secondsLeft(this.#pictured) > 0) return;
    for (const label of this.stage.querySelectorAll(".label")) label.remove();
  }

  #renderVerdict({ tone, icon: iconName, title, line, isAdvice }, isFilled) {
    const style = isFilled ? { "--shrink": Math.max(Math.min(16 / title.length, 1), 0.5) } : {};
    const lineClass = line?.length > LONG_LINE ? ".long" : isAdvice ? ".advice" : "";
    this.verdict.className = `verdict ${tone}${isFilled ? " shown" : ""}`;
    const text = h("div", h("strong", { style, dir: "auto" }, title), line && h(`p${lineClass}`, line));
    update(this.verdict, icon(iconName), text);
  }

  #renderControls() {
    const sitting = this.#sitting();
    const check = sourceHealth(this.id)?.check;
    const origin = this.latest && this.latest.origin !== "live" && h("span.tag", sentence(this.latest.origin));
    const canSit = isAdmin() && !isStream(this.id) && !this.#isEndedReplay();
    const startSitting = reporting(() => askForSitting({ sourceId: this.id }));
    const sit = canSit && button(".quiet", startSitting, sitting ? "Next participant" : "Start a sitting");
    const attributes = { type: "button", title: "Key: E", disabled: !this.canEnrol, onclick: () => this.enrol() };
    const enrol = isAdmin() && !sitting && h("button", attributes, icon("enrol"), "Enrol");
    update(this.header, h("h2", this.id), origin, h("div.row.push", sit, enrol));
    update(
      this.strips,
      check && this.#checkStrip(check),
      sitting && sittingStrip(sitting, this.#study),
      this.enrolment.strip(),
    );
  }

  #checkStrip({ person, ends_at }) {
    const cancel = async () => {
      await call("PUT", `/api/sources/${this.id}/expectation`, { json: { person_id: null } });
      readHealth();
    };
    const left = Math.max(Math.ceil(ends_at - now()), 0);
    const timeLeft = h("time", left > 120 ? `${Math.ceil(left / 60)} min left` : `${left} s left`);
    const cancelButton = isAdmin() && button(".push", reporting(cancel), "Cancel check");
    return h("div.strip.check", h("div.row", h("strong", "Checking for ", h("bdi", person)), timeLeft, cancelButton));
  }

  /** What the card says while it has no verdict to give. */
  #status() {
    const health = sourceHealth(this.id);
    const workers = station.health?.workers;
    const status = (tone, iconName, title, line) => ({ tone, icon: iconName, title, line });
    if (station.lostAt) return status("bad", "warning", "No station", "Scans are not being shown.");
    if (health?.problem) return status("bad", "warning", "Not scanning", plainMessage(health.problem));
    if (this.#isEndedReplay()) return status("plain", "clock", "Replay ended", this.#lastScan());
    if (station.health && !health?.connected) return status("doubt", "warning", "Not connected", this.#lastScan());
    if (this.#hasCheckRunOut()) return status("bad", "clock", "Check ran out", "Nobody passed it in time.");
    if (this.#isFileArriving()) {
      if (health.stalled) return status("doubt", "warning", "File incomplete", "The rest of it has not arrived.");
      return status("doubt", "clock", "File arriving", "Waiting for the rest of it.");
    }
    if (workers?.length === 0) return status("doubt", "clock", "No worker", "Scans wait until one is running.");
    if (workers?.every(({ state }) => state === "hung")) {
      return status("bad", "warning", "Not responding", "The workers are stuck. Scans wait until they restart.");
    }
    // An incomplete file counts as waiting, but holds up nothing.
    const waiting = health ? health.waiting - health.stalled : 0;
    if (this.#isOutdated() || (waiting > 0 && health.lag_s >= NOTICEABLE_LAG_S)) {
      return status("doubt", "clock", "Working", `${counted(Math.max(waiting, 1), "scan")} waiting`);
    }
    const problem = problemsOf(this.id).find(({ kind }) => kind in PROBLEM_TITLES);
    if (problem) return status("bad", "warning", PROBLEM_TITLES[problem.kind], "The Health view has the cause.");
    return status("plain", "frame", "Ready", isStream(this.id) ? "Waiting for a face" : this.#lastScan());
  }

  #lastScan() {
    if (this.#isNextPersonDue()) return "Waiting for the scan";
    if (!this.latest) return "Waiting for the first scan";
    const { word: verdictWord, advice } = verdictOf(this.latest);
    // This line stays, and must not pass for the answer to a later check that the page did not see.
    const word = verdictWord === DECISIONS.check_passed.word ? DECISIONS.match.word : verdictWord;
    const remark = this.latest.error === null && withoutFileName(advice, this.latest.source);
    const parts = [`Last scan ${when(this.latest.time)}`, word, remark];
    return parts.filter(Boolean).join(" · ");
  }

  async #loadPicture() {
    const wanted = this.#wanted;
    if (!wanted) return;
    if (wanted.error !== null) return this.#blank(withoutFileName(plainMessage(wanted.error), wanted.source), "cross");
    const result = await getIfAny(`/api/results/${wanted.seq}`);
    const image = await loadImage(result?.picture?.url);
    const isCurrent = this.latest === wanted;
    // A stream runs ahead of its pictures, and one that is a moment old will do while it shows the same people.
    if (!isCurrent && !(image && wanted.stream && this.latest && peopleIn(wanted) === peopleIn(this.latest))) return;
    if (!image) return this.#expirePicture();
    this.#pictured = result;
    const markOf = (index) => {
      const { tone, title } = faceVerdict(result.faces[index], result);
      return { classes: tone, label: title };
    };
    showScan(this.stage, result.picture, image, markOf, !result.stream);
    this.#after("expiry", (result.time + session.keep_pictures_minutes * 60 - now()) * 1000, () =>
      this.#expirePicture(),
    );
    this.render();
  }

  #expirePicture() {
    this.#blank("The picture is no longer kept", "clock");
    this.#isExpired = true;
    this.render();
  }

  #blank(text, iconName) {
    clearTimeout(this.#timers.expiry);
    this.#pictured = null;
    this.#isExpired = false;
    showBlank(this.stage, text, iconName);
  }

  #after(purpose, ms, action) {
    clearTimeout(this.#timers[purpose]);
    this.#timers[purpose] = setTimeout(action, Math.min(ms, LONGEST_TIMEOUT_MS));
  }
}

/** A result's verdict with the one line that goes under its title. */
function announcement(result) {
  const verdict = verdictOf(result);
  let advice = verdict.advice;
  // The whole cause of a rejection stands where the picture would be.
  if (result.error !== null) advice = advice.split(/[:;] | \(/)[0];
  else if (!result.faces.length) advice ||= "Face the scanner and scan again";
  return { ...verdict, line: advice || verdict.detail || "", isAdvice: Boolean(advice) };
}
