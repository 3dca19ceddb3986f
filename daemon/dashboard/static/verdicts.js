// What the operator is told about a result or a visit.
import { counted, duration, plainMessage, sentence } from "./format.js";

/** The outcomes that History can filter by. A tone is a colour class of base.css. */
export const DECISIONS = {
  match: { word: "Recognised", tone: "good", icon: "check" },
  unknown: { word: "Unknown", tone: "stranger", icon: "question" },
  undecided: { word: "Scan again", tone: "doubt", icon: "again" },
  no_face: { word: "No face", tone: "plain", icon: "frame" },
  rejected: { word: "Rejected", tone: "bad", icon: "cross" },
  check_passed: { word: "Check passed", tone: "good", icon: "check" },
  check_failed: { word: "Check failed", tone: "bad", icon: "cross" },
};
// Below this quality a scan is too poor to enrol, so it is worth taking again even if it was recognised.
const POOR_QUALITY = 0.5;

const decisionOf = (face) => face?.identity?.decision ?? "undecided";
const adviceOf = ({ quality, identity }) =>
  plainMessage(quality.fault?.message || quality.advice.join(", ") || identity?.reason || "");

/** A scan of a sitting fails its check only by showing somebody else, and not by being too far turned to tell. */
export const failsCheck = ({ expected, sitting }) =>
  sitting ? sitting.verdict === "other_person" : expected?.passed === false;

/**
 * A result's verdict: `{ tone, icon, word, title, advice, detail }`.
 *
 * `word` and `advice` name nobody, so they may stay on the Live view. `title` and `detail` may hold names.
 */
export function verdictOf(result) {
  const { error, faces, expected, sitting, warnings } = result;
  const warning = plainMessage(warnings[0] ?? "");
  if (error !== null) return { ...DECISIONS.rejected, title: "Rejected", advice: plainMessage(error) };
  if (!faces.length) return { ...DECISIONS.no_face, title: "No face", advice: warning };
  if (failsCheck(result)) return failedCheckVerdict(result);
  if (sitting) return sittingVerdict(result);
  const verdict = faces.length > 1 ? crowdVerdict(faces) : faceVerdict(faces[0], result);
  const word = expected?.passed ? DECISIONS.check_passed.word : verdict.word;
  return { ...verdict, word, advice: verdict.advice || warning, detail: expected?.passed ? word : verdict.detail };
}

/** The verdict on one face of a result. */
export function faceVerdict(face, result) {
  const decision = decisionOf(face);
  const look = DECISIONS[decision];
  const name = face.identity?.person;
  if (failsCheck(result) && face.identity?.person_id !== result.expected?.person_id) {
    const seen = name ?? (result.faces.length === 1 ? result.expected?.seen_person : null);
    return { ...DECISIONS.check_failed, title: seen ?? notExpected(result), advice: "" };
  }
  if (result.sitting && result.faces.length === 1) return sittingVerdict(result);
  if (decision !== "match") {
    return { ...look, title: look.word, advice: adviceOf(face), detail: decision === "unknown" && "Not enrolled here" };
  }
  // On a stream, the name rests on many frames, and one poor frame needs no second try.
  if (result.stream) return { ...look, title: name, advice: "", detail: look.word };
  const isPoor = face.quality.score < POOR_QUALITY;
  const poorLook = isPoor && { ...DECISIONS.undecided, word: "Poor scan" };
  return { ...look, ...poorLook, title: name, advice: adviceOf(face), detail: look.word };
}

/** Green means that everybody in the scan is known. */
function crowdVerdict(faces) {
  const having = (decision) => faces.filter((face) => decisionOf(face) === decision);
  const [named, unknown, unclear] = ["match", "unknown", "undecided"].map(having);
  const parts = [
    named.map(({ identity }) => identity.person).join(", "),
    unknown.length && `${unknown.length} unknown`,
    unclear.length && `${unclear.length} unclear`,
  ];
  const look = DECISIONS[unknown.length ? "unknown" : unclear.length ? "undecided" : "match"];
  const word = counted(faces.length, "face");
  const advice = unclear.map(adviceOf).find(Boolean) ?? "";
  return { ...look, word, title: parts.filter(Boolean).join(" + "), advice, detail: word };
}

const notExpected = ({ expected }) => `Not ${expected?.person ?? "the person expected"}`;

function failedCheckVerdict(result) {
  const look = DECISIONS.check_failed;
  if (result.faces.length > 1) return { ...look, title: look.word, advice: "One person at a time" };
  const seen = result.expected?.seen_person ?? result.faces[0].identity?.person;
  const detail = seen ? `This is ${seen}` : sentence(result.sitting?.advice.join(", ") || look.word);
  return { ...look, title: notExpected(result), advice: "", detail };
}

/** The title says who it is, and the line below whether the study can use the scan. */
function sittingVerdict({ sitting, expected, faces }) {
  const name = expected?.passed || sitting.enrolled ? expected?.person : faces[0].identity?.person;
  if (sitting.verdict === "accepted") {
    const shot = sitting.shot && sentence(sitting.shot);
    const detail = [shot, sitting.enrolled && "Enrolled", "Fit for study"].filter(Boolean).join(" · ");
    // A head that is turned far shows too little to be recognised, so it gets neither a name nor green.
    const look = sitting.confirmed ? DECISIONS.match : { tone: "plain", icon: "tick" };
    const word = sitting.confirmed ? "Accepted" : "Accepted, unconfirmed";
    return { ...look, word, title: (sitting.confirmed && name) || word, advice: "", detail };
  }
  const word = { unfit: "Not fit for study", other_pose: "Wrong pose" }[sitting.verdict];
  const advice = plainMessage([word, sitting.advice.join(", ")].filter(Boolean).join(": "));
  return { ...DECISIONS.undecided, title: name ?? "Scan again", advice };
}

/** The verdict on a stream's visit, from the event that ended it. */
export function visitVerdict({ person_id, visit }) {
  const decision = person_id ? "match" : decisionOf(visit?.face);
  return { ...trackVerdict(decision), advice: visit ? `Stayed ${duration(visit.seconds)}` : "" };
}

/** Nobody is asked to scan again at a camera, so a face that decides nothing is only unclear. */
export const trackVerdict = (decision) => ({
  ...DECISIONS[decision],
  ...(decision === "undecided" && { word: "Unclear" }),
});
