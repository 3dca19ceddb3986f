// Building and updating elements. Strings only ever become text nodes, so a name cannot become markup.

/** Children may be nested in lists. Empty ones are left out, which allows `condition && child`. */
const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));

function build(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (key === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

/** Make an element, as in `h("button.primary", { onclick }, "Save")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace an element's children. */
export const fill = (element, ...children) => element.replaceChildren(...nodesOf(children));

/**
 * Make an element's children look like the given ones, changing only what differs.
 *
 * Scroll positions, focus and selected text survive, and a screen reader repeats nothing. An element with another
 * `data-key` stands for another thing, so it is replaced: focus never slips from one person's button to another's.
 */
export function update(element, ...children) {
  const wanted = nodesOf(children);
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...element.children]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  const byKey = new Map([...element.children].filter(keyOf).map((child) => [keyOf(child), child]));
  let next = element.firstChild;
  for (const node of wanted) {
    const isAlike = next?.nodeName === node.nodeName && !keyOf(next);
    const kept = keyOf(node) ? byKey.get(keyOf(node)) : isAlike && next;
    if (kept) copyInto(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else element.insertBefore(kept || node, next);
  }
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
}

const keyOf = (node) => node.dataset?.key;

function copyInto(kept, node) {
  if (node instanceof Text) {
    if (kept.data !== node.data) kept.data = node.data;
    return;
  }
  for (const name of kept.getAttributeNames()) if (!node.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (kept.getAttribute(name) === value) continue;
    // The page's security policy refuses a style attribute, but allows the same through `cssText`.
    if (name === "style") kept.style.cssText = value;
    else kept.setAttribute(name, value);
  }
  kept.onclick = node.onclick;
  update(kept, [...node.childNodes]);
}
