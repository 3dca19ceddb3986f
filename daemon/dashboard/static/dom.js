// Building the page. Strings only ever become text nodes, so a name or a file's name cannot become markup.

const ICONS = {
  check: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M8 12.3l2.8 2.7L16 9.5",
  question: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2c-.8.5-1.2 1-1.2 1.8M12 16.7v.01",
  cross: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M9 9l6 6M15 9l-6 6",
  again: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  warning: "M12 4 2.8 20h18.4zM12 10v4.5M12 17.2v.01",
  frame: "M4 8V6a2 2 0 0 1 2-2h2M16 4h2a2 2 0 0 1 2 2v2M20 16v2a2 2 0 0 1-2 2h-2M8 20H6a2 2 0 0 1-2-2v-2M8 12h8",
  person: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8M4.5 20.5a7.5 6 0 0 1 15 0",
  enrol: "M10 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8M3 20.5a7 6 0 0 1 14 0M19 8v6M16 11h6",
  clock: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M12 7.5V12l3 2",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  theme: "M12 20a8 8 0 1 0 0-16 8 8 0 0 0 0 16M12 4v16M12 9.5l4-4M12 14.5l7-6.5M13 19l7-6.5",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16 8l4 4-4 4",
  close: "M6 6l12 12M18 6 6 18",
};

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function made(element, classes, attributes, children) {
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** An element, as in `h("button.primary", { onclick }, "Save")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return made(document.createElement(tag), classes, attributes, rest);
}

export function svg(tag, attributes, ...children) {
  return made(document.createElementNS("http://www.w3.org/2000/svg", tag), [], attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

/** As `fill`, but an element that would look the same is left alone: no flicker, and nothing is read out twice. */
export function refill(element, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const same = wanted.length === element.childNodes.length && wanted.every((node, at) => node.isEqualNode(element.childNodes[at]));
  if (!same) element.replaceChildren(...wanted);
}

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
export const button = (look, onclick, ...children) => h(`button${look}`, { type: "button", onclick }, children);
export const iconButton = (name, title, onclick) => h("button.quiet", { type: "button", title, "aria-label": title, onclick }, icon(name));
export const field = (label, control) => h("label.field", h("span", label), control);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const card = (title, ...children) => h("section.card", h("header", h("h2", title)), children);
export const empty = (name, title, ...text) => h("div.empty", icon(name), h("h2", title), h("p", text));
export const facts = (pairs) => h("dl.facts", present(pairs.map((pair) => pair && [h("dt", pair[0]), h("dd", pair[1])])));

/** A heading that starts with # marks a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, at, content) => h(headings[at].startsWith("#") ? `${tag}.number` : tag, content);
  const head = h("tr", headings.map((text, at) => cell("th", at, text.replace("#", ""))));
  const body = rows.map((row) => (row instanceof Node ? row : h("tr", row.map((content, at) => cell("td", at, content)))));
  return h("div.scroll", h("table", h("thead", head), h("tbody", body)));
}

export function toast(text, tone = "plain") {
  const shown = h(`p.${tone}`, text);
  document.querySelector("#toasts").append(shown);
  setTimeout(() => shown.remove(), tone === "bad" ? 8000 : 4000);
}

export function openDialog(look, title, ...children) {
  const close = iconButton("close", "Close", () => dialog.close());
  close.classList.add("push");
  const heading = h("h2", title);
  const dialog = h(`dialog${look}`, { "aria-label": heading.textContent, onclose: () => dialog.remove() }, h("header", heading, close), children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A form that runs `act(submitter)` once at a time, and shows what it throws. */
export function form(act, ...children) {
  const refusal = h("p.note.bad", { role: "alert" });
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    fill(refusal);
    try {
      await act(event.submitter);
    } catch (error) {
      fill(refusal, error.message);
    }
    busy = false;
  }
  return h("form.stack", { onsubmit }, children.slice(0, -1), refusal, children.at(-1));
}

/** A question in a dialog, which closes once `act` has succeeded. */
export function ask({ title, action, look = ".primary", act }, ...children) {
  const cancel = button(".push", () => dialog.close(), "Cancel");
  const buttons = h("div.row", cancel, h(`button${look}`, action));
  const dialog = openDialog("", title, form(() => act().then(() => dialog.close()), children, buttons));
  (dialog.querySelector("input, select") ?? cancel).focus();
}
