// Putting numbers, times and the station's messages into words.

/** With a capital, unless it begins with something like a file's name. */
export const sentence = (text) => text.replace(/^\p{Ll}(?!\S*[\d_.-]\S)/u, (letter) => letter.toUpperCase());
export const count = (number) => number.toLocaleString();
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => `${Math.round(share * 100)}%`;

const COMMAND_LINE = /(^|[\s(`])--[a-z]|`nasion /;

/** A message of the station's, without the brackets and clauses that are meant for the command line. */
export function plainMessage(message) {
  const withoutAsides = message.replace(/ \([^()]*\)/g, (aside) => (COMMAND_LINE.test(aside) ? "" : aside));
  const clauses = withoutAsides.split(/(?=[;:,] )/).filter((clause, index) => !index || !COMMAND_LINE.test(clause));
  return sentence(clauses.join("").replace(/`([^`]*)`/g, "“$1”"));
}

/** A message with no mention of a scan's file or its companions, whose names often hold a person's. */
export function withoutFileName(message, path) {
  const stem = path
    .split("/")
    .at(-1)
    .replace(/(_depth)?(\.\w+)(\.gz)?$/i, "");
  if (!stem) return message;
  const literal = stem.replace(/[^\p{L}\p{N}\s_]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
  return message.replace(new RegExp(`(?<![\\p{L}\\p{N}])${literal}(?=(_[a-z]+)?\\.\\w)`, "giu"), "…");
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
  for (const [unit, size] of [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ]) {
    if (seconds >= 2 * size) return counted(Math.round(seconds / size), unit);
  }
  return counted(Math.max(Math.round(seconds), 0), "second");
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
