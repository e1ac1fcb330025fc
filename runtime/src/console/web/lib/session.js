// Who is signed in. The token lives in this tab's session storage, never in a cookie or an address. A new tab gets it
// from one that is open, so that links work, and closing the last tab signs out.

import { href } from "./address.js";
import { refresh } from "./signals.js";

const tabs = new BroadcastChannel("tidegate-session");

export const session = {
  token: sessionStorage.getItem("token"),
  /** @type {Identity | undefined} */
  who: undefined,
  /** Why the last token was dropped. */
  refusal: "",
};

/** @param {string | null} token @param {string} [refusal] */
export function setToken(token, refusal = "") {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  Object.assign(session, { token, refusal, who: undefined });
}

export function signOut() {
  tabs.postMessage({ signedOut: session.token });
  setToken(null);
  history.replaceState(null, "", "#/");
  refresh();
}

/** Takes the token out of a link from `tidegate console`, and out of the tab's history. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", href("/", { tenant: given.get("tenant") }));
  setToken(given.get("token"));
}

export function joinOtherTabs() {
  tabs.onmessage = ({ data }) => {
    if (data.wanted && session.who) tabs.postMessage({ token: session.token });
    if ((data.token && !session.token) || (data.signedOut && data.signedOut === session.token)) {
      setToken(data.token ?? null);
      refresh();
    }
  };
  if (!session.token) tabs.postMessage({ wanted: true });
}

/** The server decides; this only hides what it would refuse. */
const ROLES = {
  look: ["caller", "viewer", "operator", "owner", "admin"],
  submit: ["caller", "operator", "owner", "admin"],
  read: ["viewer", "operator", "owner", "admin"],
  operate: ["operator", "owner", "admin"],
  own: ["owner", "admin"],
  administer: ["admin"],
};

/** @typedef {keyof typeof ROLES} Need */

/** @param {Need} need */
export const may = (need) => ROLES[need].includes(session.who?.role ?? "");
