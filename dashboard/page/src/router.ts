/** The URL holds every view's state. Controls change the URL, and views draw what it says. */

export type Parameters = Record<string, string | number | (string | number)[] | null | undefined>;

let listener = (): void => {};

export function query(): URLSearchParams {
  return new URLSearchParams(location.search);
}

/** `path` with `parameters` laid over `base`. An empty one is removed. */
export function address(path: string, parameters: Parameters, base = new URLSearchParams()): string {
  for (const [name, value] of Object.entries(parameters)) {
    base.delete(name);
    for (const one of [value].flat()) if (one != null && one !== "") base.append(name, String(one));
  }
  const search = base.toString().replace(/%2F/g, "/");
  return search ? `${path}?${search}` : path;
}

/** The server refuses a URL with a line break, even an encoded one. */
export function fitsInUrl(text: string): boolean {
  return !/[\r\n]/.test(text);
}

export function here(changes: Parameters): string {
  return address(location.pathname, changes, query());
}

export function go(url: string): void {
  if (url !== location.pathname + location.search) history.pushState(null, "", url);
  listener();
}

export function change(changes: Parameters): void {
  go(here(changes));
}

/** Leaves no entry in the history: for typing, sliding and ticking. */
export function adjust(changes: Parameters): void {
  history.replaceState(null, "", here(changes));
  listener();
}

/** A whole number from 0 up, or undefined if the URL has none under that name. */
export function indexIn(name: string): number | undefined {
  const text = query().get(name) ?? "";
  return /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}

/** A part of a URL without its escapes, or as it is if they are malformed. */
export function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function followLink(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const modified = event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || modified || link.origin !== location.origin || link.pathname.startsWith("/api/")) return;
  event.preventDefault();
  go(link.pathname + link.search);
}

export function onNavigation(show: () => void): void {
  listener = show;
  addEventListener("popstate", show);
  document.addEventListener("click", followLink);
}
