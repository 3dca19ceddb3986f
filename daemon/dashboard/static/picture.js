// Pictures: a scan with its faces drawn over it, and the small portrait of an enrolled sample.
import { getIfAny } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { icon } from "./icons.js";

/** An image of the API's that is ready to show, or null if it is no longer kept. */
export async function loadImage(url, alt = "The scan, shaded") {
  const jpeg = url && (await getIfAny(url));
  if (!jpeg) return null;
  const image = h("img", { alt, src: URL.createObjectURL(jpeg) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/**
 * Show a result's picture in a `.stage` element.
 *
 * `markOf(index)` gives each face's `{ classes, label, onclick }`. With `crop`, a narrow stage cuts off the sides
 * of the picture that hold no face.
 */
export function showScan(stage, picture, image, markOf, crop) {
  const { width, height } = picture;
  const frames = [];
  const labels = [];
  picture.faces.forEach(({ box: [left, top, right, bottom], landmarks }, index) => {
    const { classes, label, onclick = null } = markOf(index);
    const side = right - left;
    const r = Math.min(Math.max(side / 70, 2.2), 4.5);
    const dots = Object.values(landmarks).map(([cx, cy]) => svg("circle", { cx, cy, r }));
    const frame = svg("rect", { x: left, y: top, width: side, height: bottom - top, rx: side / 18 });
    frames.push(svg("g", { class: classes, onclick }, frame, dots));
    const style = { "--left": share(left, width), "--top": share(top, height), "--width": share(side, width) };
    labels.push(label && h("bdi", { class: `label ${classes}`, style }, label));
  });
  const overlay = svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, frames);
  const style = { "--ratio": width / height, "--needed": crop ? shareWithFaces(picture) : 1 };
  fill(stage, h("figure", { style }, image, overlay, labels));
}

const share = (part, whole) => `${(100 * part) / whole}%`;

/** How much of the picture's width, about its middle, it takes to show every face with a margin. */
function shareWithFaces({ width, faces }) {
  const reach = ({ box: [left, , right] }) => Math.max(width / 2 - left, right - width / 2) + (right - left) / 3;
  return faces.length ? Math.min((2 * Math.max(...faces.map(reach))) / width, 1) : 1;
}

export const showBlank = (stage, text, iconName = "frame") => fill(stage, h("p", icon(iconName), text));

/** A sample's face. It is fetched once it scrolls into view, since a list may hold hundreds. */
export const portrait = (sampleId) =>
  h("sample-portrait", { "data-key": `sample-${sampleId}`, "data-sample": sampleId, "aria-hidden": "true" });

const portraitsInView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    portraitsInView.unobserve(target);
    target.load();
  }
});

// The image is in a shadow root, where `update` leaves it alone.
class SamplePortrait extends HTMLElement {
  connectedCallback() {
    if (!this.shadowRoot) portraitsInView.observe(this);
  }

  disconnectedCallback() {
    portraitsInView.unobserve(this);
  }

  async load() {
    const image = await loadImage(`/api/samples/${this.dataset.sample}/picture`, "").catch(() => null);
    if (!image || this.shadowRoot) return;
    image.part = "image";
    this.attachShadow({ mode: "open" }).append(image);
  }
}

customElements.define("sample-portrait", SamplePortrait);
