// Trying a scan from the operator's own disk, dropped on the page or picked.
import { call, isAdmin, session } from "./api.js";
import { h, openDialog, toast } from "./dom.js";
import { showResult } from "./result.js";
import { bytes } from "./words.js";

const SIDECAR = /\.(json|bin)$/i;
const TEXTURE = /\.(mtl|jpe?g|bmp)$/i;
const DEPTH_OR_TEXTURE = /\.(png|tiff?)$/i;

/** Of files that were chosen together, the scan and what it needs beside it. */
function sorted(files) {
  let scans = files.filter(({ name }) => !SIDECAR.test(name) && !TEXTURE.test(name));
  if (scans.some(({ name }) => !DEPTH_OR_TEXTURE.test(name))) scans = scans.filter(({ name }) => !DEPTH_OR_TEXTURE.test(name));
  if (scans.length > 1) throw new Error("Choose one scan at a time. A depth image may come with its camera file.");
  const scan = scans[0] ?? files[0];
  return [scan, files.filter((file) => file !== scan && SIDECAR.test(file.name))];
}

async function tryFiles(files, options) {
  if (!files.length) return;
  let waiting;
  try {
    const [scan, sidecars] = sorted(files);
    const body = new Blob([scan, ...sidecars]);
    if (body.size > session.largest_upload_bytes) throw new Error(`An upload may hold ${bytes(session.largest_upload_bytes)} at most.`);
    const isCamera = ({ name }) => sidecars.length === 1 && /\.json$/i.test(name);
    const query = [["name", scan.name], ...sidecars.map((file) => ["sidecar", `${isCamera(file) ? "intrinsics.json" : file.name}:${file.size}`])];
    const cancel = new AbortController();
    waiting = openDialog("", "Examining the scan", h("div.stack", h("bdi", scan.name), h("progress", { style: { width: "100%" } })));
    waiting.addEventListener("close", () => cancel.abort());
    const result = await call("POST", "/api/scans", { query, body, signal: cancel.signal });
    waiting.close();
    await showResult(result, options);
  } catch (error) {
    if (waiting?.open !== false || error.status !== 503) toast(error.message, "bad");
    waiting?.close();
  }
}

export function pickFiles(options) {
  const input = h("input", { type: "file", multiple: true, onchange: () => tryFiles([...input.files], options) });
  input.click();
}

export function acceptDrops() {
  const hint = document.querySelector("#drop");
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    hint.hidden = !isAdmin();
  });
  addEventListener("dragleave", (event) => event.relatedTarget || (hint.hidden = true));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    hint.hidden = true;
    if (!isAdmin()) return toast("Trying a scan needs an admin token.", "bad");
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    tryFiles([...event.dataTransfer.files]);
  });
}
