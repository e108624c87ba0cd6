/** Getting the token from the viewer, or from a link. */

import { Refusal, signIn } from "./connection";
import { h } from "./dom";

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
    const token = input.value.trim();
    const refuse = (error: Error): void => {
      const wrong = error instanceof Refusal && error.status === 401;
      problem.textContent = wrong
        ? "That is not this server's token."
        : `Could not sign in: ${error.message}.`;
      input.select();
    };
    // No header can carry other characters.
    if (/^[ -~]+$/.test(token)) signIn(token).then(signedIn, refuse);
    else refuse(new Refusal("", 401));
  };
  queueMicrotask(() => input.focus());
  return h(
    "form",
    { class: "token", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "This server shows its runs only to those who have its token."),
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
  await Promise.resolve(token)
    .then(decodeURIComponent)
    .then(signIn)
    .catch(() => undefined);
}
