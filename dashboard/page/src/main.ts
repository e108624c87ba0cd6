/** The frame around the views: the top bar, the banner, and which view the URL means. */

import { CompareView, comparedRuns } from "./compare/view";
import { listen, type State, watch } from "./connection";
import { h } from "./dom";
import { ListView } from "./list/view";
import { decoded, onNavigation } from "./router";
import { RunView } from "./run/view";
import { themeButton } from "./theme";
import { signInFromLink, tokenForm } from "./token";
import { setTitle, type View } from "./view";

const STATES: Record<State, [label: string, banner: string]> = {
  connecting: ["Connecting", ""],
  live: ["Live", ""],
  polling: ["Polling", ""],
  "no token": ["Signed out", ""],
  "no database": [
    "No database",
    "The database is away. What you see may be old; the page will catch up by itself.",
  ],
  "no server": ["Offline", "The server cannot be reached. What you see may be old; the page keeps trying."],
};

const main = h("main", { tabindex: -1 });
const indicator = h("span", { class: "indicator" });
const banner = h("div", { class: "banner", role: "alert" });

let view: View | undefined;
let shown = "";

function route(): { runs: string[]; open(): View } {
  if (location.pathname === "/compare") return { runs: comparedRuns(), open: () => new CompareView() };
  const uid = decoded(/^\/runs\/([^/]+)/.exec(location.pathname)?.[1] ?? "");
  return uid ? { runs: [uid], open: () => new RunView(uid) } : { runs: [], open: () => new ListView() };
}

function replaceView(next: View | undefined, element: HTMLElement): void {
  const hadFocus = main.contains(document.activeElement);
  view?.close();
  view = next;
  main.replaceChildren(element);
  if (hadFocus) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function show(): void {
  const { runs, open } = route();
  const key = JSON.stringify([location.pathname, runs]);
  if (view && key === shown) {
    view.navigate();
    return;
  }
  shown = key;
  const next = open();
  replaceView(next, next.element);
  watch(runs);
}

function showState(state: State): void {
  [indicator.textContent, banner.textContent] = STATES[state];
  indicator.dataset.state = state;
}

/** As on most sites, "/" goes to the search box. */
function focusSearch(event: KeyboardEvent): void {
  const box = main.querySelector<HTMLElement>("input[type=search]");
  const inField =
    event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
  if (event.key !== "/" || !box || inField) return;
  event.preventDefault();
  box.focus();
}

const brand = h(
  "a",
  { class: "brand", href: "/" },
  h("img", { src: "/assets/icon.svg", alt: "" }),
  "Lockstep",
);
const links = h("nav", {}, h("a", { href: "/" }, "Runs"), h("a", { href: "/api/v1/openapi.json" }, "API"));
document.body.append(h("header", { class: "top" }, brand, links, indicator, themeButton()), banner, main);
document.addEventListener("keydown", focusSearch);
showState("connecting");

listen({
  refresh: () => view?.refresh(),
  receive: (message) => view?.receive(message),
  stateChanged(state) {
    showState(state);
    if (state !== "no token") return;
    setTitle("Sign in");
    replaceView(undefined, tokenForm(show));
  },
});

function start(): void {
  if (location.hash) void signInFromLink().then(show);
  else show();
}

onNavigation(start);
start();
