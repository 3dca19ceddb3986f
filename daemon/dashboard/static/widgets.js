// The controls that every view uses: buttons, tables, dialogs and forms.
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";

/** `classes` is a string such as ".primary.push". */
export const button = (classes, onclick, ...children) => h(`button${classes}`, { type: "button", onclick }, children);
export const iconButton = (name, title, onclick) =>
  h("button.quiet", { type: "button", title, "aria-label": title, onclick }, icon(name));
export const field = (label, control) => h("label.field", h("span", label), control);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const card = (title, ...children) => h("section.card", h("header", h("h2", title)), children);
export const empty = (iconName, title, ...text) => h("div.empty", icon(iconName), h("h2", title), h("p", text));
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map((pair) => pair && [h("dt", pair[0]), h("dd", pair[1])]),
  );

/** A row is a list of cells, or a finished `tr`. A heading that starts with # marks a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, column, content) => h(headings[column].startsWith("#") ? `${tag}.number` : tag, content);
  const head = h(
    "tr",
    headings.map((text, column) => cell("th", column, text.replace(/^#/, ""))),
  );
  const rowOf = (row) =>
    row instanceof Node
      ? row
      : h(
          "tr",
          row.map((content, column) => cell("td", column, content)),
        );
  return h("div.scroll", h("table", h("thead", head), h("tbody", rows.map(rowOf))));
}

export function toast(text, tone = "plain") {
  const message = h(`p.${tone}`, text);
  document.querySelector("#toasts").append(message);
  setTimeout(() => message.remove(), tone === "bad" ? 8000 : 4000);
}

/** Wrap an action so that its failure is shown to the operator. */
export const reporting = (action) => (event) => action(event).catch((error) => toast(error.message, "bad"));

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.close();
    dialog.remove();
  }
}

/** Open a dialog in place of any that is open. Its `closed` is a signal that aborts when it closes. */
export function openDialog(classes, title, ...children) {
  closeDialogs();
  const lifetime = new AbortController();
  const heading = h("h2", title);
  const header = h(
    "header",
    heading,
    iconButton("close", "Close", () => dialog.close()),
  );
  function onclose() {
    dialog.remove();
    lifetime.abort();
  }
  const dialog = h(`dialog${classes}`, { "aria-label": heading.textContent, onclose }, header, children);
  dialog.closed = lifetime.signal;
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A form that runs `submit(button)` once at a time. What that throws is shown above the last child. */
export function form(submit, ...children) {
  const refusal = h("p.note.bad", { role: "alert" });
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    fill(refusal);
    try {
      await submit(event.submitter);
    } catch (error) {
      fill(refusal, error.message);
    }
    isBusy = false;
  }
  return h("form.stack", { onsubmit }, children.slice(0, -1), refusal, children.at(-1));
}

/** Ask a question in a dialog, which closes once `submit` has succeeded. */
export function ask({ title, action, classes = ".primary", submit }, ...children) {
  const cancel = button(".push", () => dialog.close(), "Cancel");
  const buttons = h("div.row", cancel, h(`button${classes}`, action));
  const dialog = openDialog(
    "",
    title,
    form(() => submit().then(() => dialog.close()), children, buttons),
  );
  (dialog.querySelector("input, select") ?? cancel).focus();
}

/** The second click of a double click would repeat the action, or press a button of the dialog that the first opened. */
export function ignoreDoubleClicks() {
  function onClick(event) {
    if (event.detail < 2 || !event.target.closest("button, tr[data-seq]")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", onClick, { capture: true });
}
