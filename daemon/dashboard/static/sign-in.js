// Signing in and out. Tokens are kept in this origin's storage, since a cookie would go to every port of the host.
//
// The browser keeps each token under its name, and the newest also under "token", for new tabs. A tab remembers
// which name it uses, so opening another link in a second tab does not change who the first one is.
import { call, session } from "./api.js";
import { fill, h } from "./dom.js";
import { field, form, toast } from "./widgets.js";

const NEWEST = "token";
const keptToken = () => localStorage.getItem(sessionStorage.getItem("token-key") ?? NEWEST);

/** Sign in with the link's token, the kept one, or one that the user types into a form in `container`. */
export async function signIn(container) {
  const linked = new URLSearchParams(location.search).get("token");
  const kept = keptToken();
  const linkWorks = linked && (await tryToken(linked));
  if (linked) history.replaceState(null, "", location.pathname + location.hash);
  if (!linkWorks && kept && (await tryToken(kept))) {
    if (linked) toast(`That link is no longer valid. You are still signed in as ${session.name}.`, "bad");
  } else if (!linkWorks) {
    const cause = linked ? "That link is no longer valid. " : kept ? "This browser’s sign-in has ended. " : "";
    await askForToken(container, cause);
  }
  addEventListener("storage", () => keptToken() || location.reload());
}

/** Sign every tab of this browser out. */
export function signOut() {
  for (const key of Object.keys(localStorage)) if (key.startsWith(NEWEST)) localStorage.removeItem(key);
  sessionStorage.clear();
  location.reload();
}

/** Start a session if the station knows the token, which is kept only then. Waits for a dashboard that is away. */
async function tryToken(token) {
  for (;;) {
    try {
      Object.assign(session, await call("GET", "/api/session", { token }), { token });
      break;
    } catch (error) {
      if (error.status === 401) return false;
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
  const key = `${NEWEST}/${session.name}`;
  if (localStorage.getItem(key) !== token || !sessionStorage.getItem("token-key")) localStorage.setItem(NEWEST, token);
  localStorage.setItem(key, token);
  sessionStorage.setItem("token-key", key);
  return true;
}

function askForToken(container, cause) {
  return new Promise((done) => {
    const input = h("input", { type: "password", required: true, autocomplete: "off" });
    async function submit() {
      const token = input.value.match(/token=([\w.-]*\w)/)?.[1] ?? input.value.trim();
      if (!(await tryToken(token))) throw new Error("That link or token is unknown here, or was revoked.");
      done();
    }
    const command = h("code", "nasion dashboard link");
    const help = h("p.soft", cause, "Ask whoever runs the station for a link. There, ", command, " prints one.");
    const parts = [h("h1", "Sign in"), help, field("Link or token", input), h("button.primary", "Sign in")];
    fill(container, h("div.card.sign-in", form(submit, ...parts)));
    input.focus();
  });
}
