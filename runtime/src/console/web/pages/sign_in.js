// Asks for a token.

import { h } from "../lib/dom.js";
import { session, setToken } from "../lib/session.js";
import { refresh } from "../lib/signals.js";
import { notice } from "../parts/basics.js";

/** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
function onsubmit(event) {
  event.preventDefault();
  setToken(String(new FormData(event.currentTarget).get("token")).trim());
  refresh();
}

export function signInPage() {
  const input = h("input", {
    id: "token",
    name: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "Sign in to Tidegate"),
    session.refusal && h("div", { role: "alert" }, notice("bad", session.refusal)),
    h("div.field", h("label", { for: "token" }, "Token"), input),
    h("button.button.primary", "Sign in"),
    h(
      "p.muted",
      "Beside the server, ",
      h("code", "tidegate console"),
      " prints a link that signs you in. The admin's token is in ",
      h("code", "admin.token"),
      " in the data folder.",
    ),
  );
}
