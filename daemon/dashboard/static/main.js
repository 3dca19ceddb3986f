// The frame around the views: starting up, following the address, and saying when the station is lost.
import { currentAddress } from "./address.js";
import { isAdmin, session } from "./api.js";
import { fill, h, update } from "./dom.js";
import { counted, sentence, when } from "./format.js";
import { healthView } from "./health.js";
import { historyView } from "./history.js";
import { icon } from "./icons.js";
import { liveView } from "./live.js";
import { peopleView } from "./people.js";
import { followResultInAddress } from "./result.js";
import { signIn, signOut } from "./sign-in.js";
import { connect, on, station } from "./station.js";
import { studyView } from "./study.js";
import { acceptDrops, pickFiles } from "./upload.js";
import { button, iconButton, ignoreDoubleClicks, toast } from "./widgets.js";

/**
 * A view is a function of a signal, which aborts when the view is left, and of the address's parameters.
 * It returns `{ element, onKey }`. The keys 1 to 5 choose views in this order.
 */
const VIEWS = new Map([
  ["live", liveView],
  ["history", historyView],
  ["people", peopleView],
  ["health", healthView],
  ["study", studyView],
]);
const main = document.querySelector("main");
const nav = document.querySelector("nav");
const tools = document.querySelector(".tools");
const alarm = document.querySelector("#alarm");
const connectionBadge = h("a.badge", { href: "#health" });
let shown = null;

/** The address without its open result. Views change their own parameters without coming through `route`. */
function viewAddress(hash) {
  const [view, query] = hash.split("?");
  const parameters = new URLSearchParams(query);
  parameters.delete("result");
  return `${view || "#live"}${parameters.size ? `?${parameters}` : ""}`;
}

function route(event) {
  const earlier = event && viewAddress(new URL(event.oldURL).hash);
  if (earlier !== viewAddress(location.hash)) {
    // A view's link leads back to the filters or the person that it was left with.
    if (shown && earlier.startsWith(`#${shown.name}`)) linkOf(shown.name).hash = earlier;
    showView(currentAddress());
  }
  followResultInAddress();
}

const linkOf = (name) => nav.children[[...VIEWS.keys()].indexOf(name)];

function showView({ view, parameters }) {
  shown?.lifetime.abort();
  const name = VIEWS.has(view) ? view : "live";
  const lifetime = new AbortController();
  shown = { name, lifetime, ...VIEWS.get(name)(lifetime.signal, parameters) };
  fill(main, shown.element);
  scrollTo(0, 0);
  for (const link of nav.children) link.ariaCurrent = link === linkOf(name) ? "page" : null;
  linkOf(name).hash = `#${name}`;
  showConnection();
}

function connectionState() {
  const problems = station.health?.problems.length;
  if (station.lostAt) return ["bad", "Station lost"];
  if (station.connection !== "up") return ["plain", sentence(station.connection)];
  return problems ? ["doubt", counted(problems, "problem")] : ["good", "Connected"];
}

function showConnection() {
  const { connection, lostAt } = station;
  const [tone, text] = connectionState();
  connectionBadge.className = `badge ${tone}`;
  update(connectionBadge, text);
  document.body.classList.toggle("lost", Boolean(lostAt));
  document.title = `${lostAt ? "Station lost" : sentence(shown.name)} · nasion`;
  if (!lostAt) return update(alarm);
  const cause = connection === "down" ? "It cannot be reached from this browser." : "Its bus does not answer.";
  const headline = h("strong", `Lost the station at ${when(lostAt)}. `);
  update(alarm, icon("warning"), h("p", headline, `${cause} This page keeps trying, and will catch up by itself.`));
}

function onKey(event) {
  const isTyping = event.target.closest("input, select") || document.querySelector("dialog");
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
  const link = nav.children[Number(event.key) - 1];
  if (link) link.click();
  else shown.onKey?.(event);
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

function showTools() {
  const tryScan = button("", () => pickFiles(), icon("upload"), h("span.words", "Try a scan"));
  tryScan.ariaLabel = "Try a scan";
  tools.prepend(connectionBadge, isAdmin() ? tryScan : h("span.tag", "Read only"));
  tools.append(iconButton("leave", `Sign out ${session.name}`, signOut));
  nav.hidden = false;
}

function reportGap({ reason }) {
  const expired = "Some results expired while this page was away.";
  toast(reason === "expired" ? expired : "The station’s history was replaced, as when a backup is restored.");
}

history.scrollRestoration = "manual";
applyTheme();
tools.append(iconButton("theme", "Switch between light and dark", switchTheme));
await signIn(main);
showTools();
on("connection", showConnection);
on("health", showConnection);
on("gap", reportGap);
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
ignoreDoubleClicks();
acceptDrops();
route();
connect();
