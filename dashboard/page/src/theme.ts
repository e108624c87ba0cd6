/** Light or dark: the system's choice, unless the viewer has made another. */

import { h } from "./dom";

const KEY = "lockstep-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Sent to the window after a change, for what is drawn on a canvas. */
export const THEME_CHANGED = "themechange";

let chosen: string | null = null;

function systemTheme(): string {
  return systemIsDark.matches ? "dark" : "light";
}

function otherTheme(): string {
  return (chosen ?? systemTheme()) === "dark" ? "light" : "dark";
}

function withStorage(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {
    // Where storage is forbidden, the choice lasts as long as the page.
  }
}

export function themeButton(): HTMLElement {
  const button = h("button", { type: "button", class: "theme" });
  const apply = (): void => {
    document.documentElement.dataset.theme = chosen ?? systemTheme();
    button.title = `Switch to the ${otherTheme()} theme`;
    button.setAttribute("aria-label", button.title);
    dispatchEvent(new Event(THEME_CHANGED));
  };
  button.onclick = () => {
    chosen = otherTheme() === systemTheme() ? null : otherTheme();
    withStorage((storage) => (chosen ? storage.setItem(KEY, chosen) : storage.removeItem(KEY)));
    apply();
  };
  withStorage((storage) => {
    chosen = storage.getItem(KEY);
  });
  systemIsDark.addEventListener("change", apply);
  apply();
  return button;
}
