// Signs the visitor in at the company's OIDC provider, by the authorization code flow with PKCE.

import { plainWords } from "../errors.js";
import { send } from "../http.js";
import { Stored } from "../storage.js";
import { credential, redeem } from "./credential.js";

const attempt = new Stored("sign-in");
const signedOut = new Stored("signed-out");
const thisPage = location.origin + location.pathname;

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

export async function signInIsOffered() {
  return (await (await send("page/sign-in")).json()).offered;
}

export function signOut() {
  credential.forget();
  // Otherwise the provider would let the next person at this screen in under the same name.
  signedOut.write(true);
}

// Leaves for the provider, or returns why it cannot.
export async function beginSignIn() {
  if (!isSecureContext) return "Signing in needs this page to be opened over HTTPS.";
  try {
    const { endpoint, parameters } = await (await send("page/sign-in/authorization")).json();
    const [state, verifier] = [randomText(), randomText()];
    const query = {
      ...parameters,
      ...(signedOut.read() && { prompt: "login" }),
      response_type: "code",
      redirect_uri: thisPage,
      state,
      code_challenge: base64url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier))),
      code_challenge_method: "S256",
    };
    const address = new URL(endpoint);
    for (const [name, value] of Object.entries(query)) address.searchParams.set(name, value);
    attempt.write({ state, verifier });
    location.assign(address);
  } catch (error) {
    return whyNot(error);
  }
}

// If the provider has just sent the visitor back, this stores their token, or returns why it cannot.
export async function finishSignIn() {
  const reply = new URLSearchParams(location.search);
  if (!reply.has("state")) return;
  const begun = attempt.read();
  attempt.forget();
  history.replaceState(null, "", thisPage);
  // Anyone can make a link with a code in it, so only the reply to this tab's own attempt counts.
  if (begun?.state !== reply.get("state")) return "That sign-in did not start in this tab. Please try again.";
  if (!reply.has("code")) return "The sign-in was cancelled or refused.";
  const grant = { code: reply.get("code"), code_verifier: begun.verifier, redirect_uri: thisPage };
  try {
    credential.write(await redeem({ grant_type: "authorization_code", ...grant }));
    signedOut.forget();
  } catch (error) {
    return whyNot(error);
  }
}

function whyNot(error) {
  return error.code === "unavailable" ? "Signing in is not possible just now. Try again in a moment." : plainWords(error);
}
