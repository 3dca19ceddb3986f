// How results, times and amounts are put into words.

export const DECISIONS = {
  match: { word: "Recognised", tone: "good", icon: "check" },
  unknown: { word: "Unknown", tone: "stranger", icon: "question" },
  undecided: { word: "Scan again", tone: "doubt", icon: "again" },
  no_face: { word: "No face", tone: "plain", icon: "frame" },
  rejected: { word: "Rejected", tone: "bad", icon: "cross" },
};

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const count = (number) => number.toLocaleString();
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const decisionOf = (face) => DECISIONS[face.identity?.decision ?? "undecided"];
export const nameOf = (face) => face.identity?.person ?? decisionOf(face).word;
export const adviceOf = (face) => sentence(face.quality.advice.join(", ") || face.identity?.reason || "");

/** `word` and `remark` name nobody. `title` may. */
export function outcomeOf({ error, faces, expected }) {
  if (error !== null) return { ...DECISIONS.rejected, title: "Rejected", remark: sentence(error) };
  if (!faces.length) return { ...DECISIONS.no_face, title: "No face", remark: "" };
  const remark = faces.map(adviceOf).find(Boolean) ?? "";
  const decisions = new Set(faces.map(decisionOf));
  if (expected && !expected.passed && !decisions.has(DECISIONS.undecided)) {
    const title = faces.length > 1 ? "One at a time" : `Not ${expected.person ?? "the person expected"}`;
    return { ...DECISIONS.rejected, word: "Check failed", title, remark };
  }
  // Green means that everybody in the scan is known.
  const worst = [DECISIONS.unknown, DECISIONS.undecided, DECISIONS.match].find((decision) => decisions.has(decision));
  const word = expected?.passed ? "Check passed" : decisions.size > 1 ? counted(faces.length, "face") : worst.word;
  const names = faces.filter((face) => face.identity?.person).map(nameOf);
  const others = names.length && names.length < faces.length ? [`+ ${faces.length - names.length} ${worst === DECISIONS.unknown ? "unknown" : "unclear"}`] : [];
  return { ...worst, word, title: [names.join(", "), ...others].join(" ") || worst.word, remark };
}

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** A time of day, with the date unless it is today. */
export function when(seconds) {
  const moment = new Date(seconds * 1000);
  const day = dayFormat.format(moment);
  return (day === dayFormat.format() ? "" : `${day}, `) + timeFormat.format(moment);
}

export function duration(seconds) {
  for (const [unit, size] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    if (seconds >= 2 * size) return counted(Math.round(seconds / size), unit);
  }
  return counted(Math.max(Math.round(seconds), 0), "second");
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
