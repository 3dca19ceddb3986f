// The frame around the views: signing in, moving between them, and saying when the station is lost.
import { get, isAdmin, session, token, useToken } from "./api.js";
import { button, field, fill, form, h, icon, iconButton, refill, toast } from "./dom.js";
import { health } from "./health.js";
import { history } from "./history.js";
import { live } from "./live.js";
import { people } from "./people.js";
import { connect, on, station } from "./station.js";
import { acceptDrops, pickFiles } from "./upload.js";
import { counted, sentence, when } from "./words.js";

const VIEWS = new Map(Object.entries({ live, history, people, health }));
const [main, nav, tools, alarm] = ["main", "nav", ".tools", "#alarm"].map((selector) => document.querySelector(selector));
const pill = h("a.badge", { href: "#health" });
let view, shown, viewName;

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  viewName = VIEWS.has(name) ? name : "live";
  shown?.abort();
  shown = new AbortController();
  view = VIEWS.get(viewName)(shown.signal, new URLSearchParams(query));
  fill(main, view.element);
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${viewName}` ? "page" : null;
  showLink();
}

function showLink() {
  const { link, lostAt } = station;
  const problems = station.health?.problems.length;
  const [tone, text] = lostAt ? ["bad", "Station lost"] : link !== "up" ? ["plain", "Connecting"] : problems ? ["doubt", counted(problems, "problem")] : ["good", "Connected"];
  pill.className = `badge ${tone}`;
  refill(pill, text);
  document.body.classList.toggle("lost", Boolean(lostAt));
  document.title = `${lostAt ? "Station lost" : sentence(viewName)} · nasion`;
  const cause = link === "down" ? "It cannot be reached from this browser." : "Its bus does not answer.";
  refill(alarm, lostAt && [icon("warning"), h("p", h("strong", `Lost the station at ${when(lostAt)}. `), `${cause} This page keeps trying, and will catch up by itself.`)]);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select") || document.querySelector("dialog")) return;
  const name = [...VIEWS.keys()][Number(event.key) - 1];
  if (name) location.hash = `#${name}`;
  else view.onKey?.(event);
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (wanted === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", wanted);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  async function submit() {
    useToken(input.value.trim().split("token=").at(-1));
    begin(await get("/api/session"));
  }
  const why = token() ? "The token that this browser had is unknown here, or was revoked. " : "";
  const about = h("p.soft", why, "On the station, ", h("code", "nasion dashboard link"), " prints a link that lets you in.");
  fill(main, h("div.card.entry", form(submit, h("h1", "Sign in"), about, field("Link or token", input), h("button.primary", "Sign in"))));
  input.focus();
}

function begin(granted) {
  Object.assign(session, granted);
  const trial = isAdmin() && button("", () => pickFiles(), icon("upload"), h("span.words", "Try a scan"));
  if (trial) trial.ariaLabel = "Try a scan";
  const signOut = iconButton("leave", `Sign out ${session.name}`, () => (useToken(null), location.reload()));
  tools.prepend(pill, trial || h("span.tag", "Read only"));
  tools.append(signOut);
  nav.hidden = false;
  on("link", showLink);
  on("health", showLink);
  on("gap", ({ reason }) => toast(reason === "expired" ? "Some results expired while this page was away." : "The station now has another journal."));
  addEventListener("hashchange", route);
  addEventListener("keydown", onKey);
  acceptDrops();
  route();
  connect();
}

function start() {
  get("/api/session").then(begin, (error) => (error.status === 401 ? signIn() : setTimeout(start, 1000)));
}

const linked = new URLSearchParams(location.search).get("token");
if (linked) {
  useToken(linked);
  window.history.replaceState(null, "", location.pathname + location.hash);
}
applyTheme();
tools.append(iconButton("theme", "Switch between light and dark", switchTheme));
if (token()) start();
else signIn();
