// A scan's picture with its faces drawn over it.
import { getIfAny } from "./api.js";
import { fill, h, icon, svg } from "./dom.js";
import { decisionOf } from "./words.js";

/** The picture of a result as an image that is ready to show, or null if it is no longer kept. */
export async function loadImage({ picture }) {
  const jpeg = picture && (await getIfAny(picture.url));
  if (!jpeg) return null;
  const image = h("img", { alt: "The scan, shaded", src: URL.createObjectURL(jpeg) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/** `labelOf(face, index)` gives the text above each face. With `trim`, a narrow stage cuts off sides that have none. */
export function showScan(stage, { picture, faces }, image, labelOf, trim) {
  const { width, height } = picture;
  const marks = [];
  const labels = [];
  picture.faces.forEach(({ box: [left, top, right, bottom], landmarks }, index) => {
    const tone = decisionOf(faces[index]).tone;
    const side = right - left;
    const r = Math.min(Math.max(side / 70, 2.2), 4.5);
    const dots = Object.values(landmarks).map(([cx, cy]) => svg("circle", { cx, cy, r }));
    marks.push(svg("g", { class: tone }, svg("rect", { x: left, y: top, width: side, height: bottom - top, rx: side / 18 }), dots));
    const style = { "--left": `${(100 * left) / width}%`, "--top": `${(100 * top) / height}%`, "--width": `${(100 * side) / width}%` };
    const text = labelOf(faces[index], index);
    labels.push(text && h(`bdi.label.${tone}`, { style }, text));
  });
  const overlay = svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, marks);
  const reaches = picture.faces.flatMap(({ box: [left, , right] }) => [width / 2 - left, right - width / 2].map((px) => px + (right - left) / 3));
  const needed = trim && reaches.length ? Math.min((2 * Math.max(...reaches)) / width, 1) : 1;
  fill(stage, h("figure", { style: { "--ratio": width / height, "--needed": needed } }, image, overlay, labels));
}

export const showBlank = (stage, text, name = "frame") => fill(stage, h("p", icon(name), text));
