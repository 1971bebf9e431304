// Signs the visitor in at the company's OIDC provider, by the authorization code flow with PKCE.

import { plainWords } from "../errors.js";
import { send } from "../http.js";
import { Stored } from "../storage.js";
import { credential, redeem, signOuts } from "./credential.js";

const attempt = new Stored("sign-in");
const thisPage = location.origin + location.pathname;

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

export async function signInIsOffered() {
  return (await (await send("page/sign-in")).json()).offered;
}

// Leaves for the provider, or returns why it cannot.
// After a sign-out it asks for a name, or the provider would let the next person in under the last one's.
export async function beginSignIn(prompt = signOuts.read()?.isLatest && "login") {
  if (!isSecureContext) return "Signing in needs this page to be opened over HTTPS.";
  try {
    const { endpoint, parameters } = await (await send("page/sign-in/authorization")).json();
    const [state, verifier] = [randomText(), randomText()];
    const query = {
      ...parameters,
      ...(prompt && { prompt }),
      response_type: "code",
      redirect_uri: thisPage,
      state,
      code_challenge: base64url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier))),
      code_challenge_method: "S256",
    };
    const address = new URL(endpoint);
    for (const [name, value] of Object.entries(query)) address.searchParams.set(name, value);
    attempt.write({ state, verifier, prompt, wantsRenewal: parameters.scope.split(" ").includes("offline_access") });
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
  const reason = reply.get("error_description") ?? reply.get("error");
  if (!reply.has("code")) return `The sign-in was cancelled or refused. The provider says: ${reason}`;
  const grant = { code: reply.get("code"), code_verifier: begun.verifier, redirect_uri: thisPage };
  try {
    credential.write(await redeem({ grant_type: "authorization_code", ...grant }));
  } catch (error) {
    return whyNot(error);
  }
  signOuts.write({ ...signOuts.read(), isLatest: false });
  // OIDC gives a refresh token only after a prompt for consent. Most providers need none, and where users
  // may not consent, as is usual in Entra ID, that prompt stops them. So it is only ever a second try.
  if (begun.wantsRenewal && !credential.read().renewable && begun.prompt !== "consent") return beginSignIn("consent");
}

function whyNot(error) {
  return error.code === "unavailable" ? "Signing in is not possible just now. Try again in a moment." : plainWords(error);
}
