/** Getting the token from the viewer, or from a link. */

import { signIn } from "./connection";
import { h } from "./dom";
import { decoded } from "./router";

export function tokenForm(signedIn: () => void): HTMLElement {
  const input = h("input", {
    type: "password",
    id: "token",
    required: true,
    autocomplete: "current-password",
  });
  const problem = h("p", { class: "problem", role: "alert" });
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    const refuse = (why: string): void => {
      problem.textContent = why;
      input.select();
    };
    signIn(input.value.trim()).then(
      (accepted) => (accepted ? signedIn() : refuse("That is not this server's token.")),
      (error: Error) => refuse(`Could not sign in: ${error.message}.`),
    );
  };
  queueMicrotask(() => input.focus());
  return h(
    "form",
    { class: "token", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "This server shows its runs only to those who have its token."),
    h("input", { hidden: true, autocomplete: "username", value: "lockstep" }), // Password managers want one.
    h("label", { for: "token" }, "Token"),
    input,
    h("button", { class: "button primary" }, "Sign in"),
    problem,
  );
}

/** Uses and removes a #token=... in the URL. If it is wrong, the form follows. */
export async function signInFromLink(): Promise<void> {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  await signIn(decoded(token)).catch(() => false);
}
