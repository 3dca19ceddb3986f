// The page's address, such as #history?source_id=door&result=42: a view, its parameters, and the open result.

export function currentAddress() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: view || "live", parameters: new URLSearchParams(query) };
}

/** The present address with some parameters changed. An empty value removes one. */
export function addressWith(changes) {
  const { view, parameters } = currentAddress();
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  return `#${view}${parameters.size ? `?${parameters}` : ""}`;
}

/** Change parameters without adding a step for the Back button. */
export const setParameters = (changes) => history.replaceState(null, "", addressWith(changes));
