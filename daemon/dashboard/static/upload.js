// Trying a scan from the operator's own disk, dropped on the page or picked, together with its companion files.
import { call, isAdmin, session } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { showResult } from "./result.js";
import { openDialog, toast } from "./widgets.js";

/** `options` are those of `showResult`. The station works out which of the files is the scan. */
async function tryFiles(files, options) {
  if (!files.length) return;
  const body = new Blob(files);
  if (body.size > session.largest_upload_bytes) {
    return toast(`An upload may hold ${bytes(session.largest_upload_bytes)} at most.`, "bad");
  }
  const names = h("bdi", files.map(({ name }) => name).join(", "));
  const waiting = openDialog("", "Examining the scan", h("div.stack", names, h("progress")));
  try {
    await Promise.all(files.map(checkReadable));
    const query = files.map(({ name, size }) => ["file", `${name}:${size}`]);
    const result = await call("POST", "/api/scans", { query, body, signal: waiting.closed });
    await showResult(result, options);
  } catch (error) {
    if (waiting.open) toast(error.message, "bad");
    waiting.close();
  }
}

/** A request whose body cannot be read fails just as one that finds no station does, so this is tried first. */
async function checkReadable(file) {
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Error(`This browser cannot read “${file.name}”.`)));
}

export function pickFiles(options) {
  const input = h("input", { type: "file", multiple: true, onchange: () => tryFiles([...input.files], options) });
  input.click();
}

export function acceptDrops() {
  const hint = document.querySelector("#drop");
  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    hint.hidden = !isAdmin();
  }
  addEventListener("dragenter", onDrag);
  addEventListener("dragover", onDrag);
  addEventListener("dragleave", (event) => event.relatedTarget || (hint.hidden = true));
  addEventListener("drop", (event) => {
    const { files, items } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    hint.hidden = true;
    const folder = [...items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (!isAdmin()) toast("Trying a scan needs an admin’s sign-in.", "bad");
    else if (folder) toast(`“${folder.name}” is a folder. Open it, and drop one scan with its own files.`, "bad");
    else tryFiles([...files]);
  });
}
