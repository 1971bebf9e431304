// Holds the visitor's key or access token, and renews a token before it runs out.

import { send } from "../http.js";
import { Stored } from "../storage.js";

const TOKEN_PATH = "page/sign-in/token";
const RENEW_AFTER_SHARE_OF_LIFE = 0.8;

// `secret` is the key or the access token. A token also has `signOuts`, `renewable`, `renewAt` and `expiresAt`.
export const credential = new Stored("credential");
// The `count` of this browser's sign-outs, and whether one `isLatest`, with no sign-in after it.
export const signOuts = new Stored("sign-outs", localStorage);
let renewing = null;

export const bearer = (secret) => (secret ? { Authorization: `Bearer ${secret}` } : {});
const signOutCount = () => signOuts.read()?.count ?? 0;
// All tabs share one refresh token, in a cookie, and the provider may accept each token only once.
const inTurn = (action) => navigator.locks.request(TOKEN_PATH, action);

// Calls `request` with the headers that say who the visitor is.
export async function withCredential(request) {
  if (credential.read()?.signOuts < signOutCount()) credential.forget();
  const held = credential.read();
  if (held?.renewable && Date.now() > held.renewAt) {
    // If this fails, the old token serves until it runs out.
    const renewed = renew().catch(() => {});
    if (Date.now() > held.expiresAt) await renewed;
  }
  try {
    return await request(bearer(credential.read()?.secret));
  } catch (error) {
    if (error.code !== "expired_token" || !credential.read()?.renewable) throw error;
    await renew();
    return request(bearer(credential.read()?.secret));
  }
}

// Exchanges an OAuth grant for a credential.
export async function redeem(grant) {
  const count = signOutCount();
  const tokens = await inTurn(async () => (await send(TOKEN_PATH, { json: grant })).json());
  const after = (share) => Date.now() + (tokens.expires_in ?? 60) * 1000 * share;
  const times = { renewAt: after(RENEW_AFTER_SHARE_OF_LIFE), expiresAt: after(1) };
  return { secret: tokens.access_token, signOuts: count, renewable: tokens.renewable, ...times };
}

// A sign-in ends in every tab. A key is forgotten only in this one.
export function signOut() {
  const wasSignedIn = credential.read()?.expiresAt;
  credential.forget();
  if (!wasSignedIn) return;
  signOuts.write({ count: signOutCount() + 1, isLatest: true });
  inTurn(() => send(TOKEN_PATH, { method: "DELETE", keepalive: true })).catch(() => {});
}

function renew() {
  return (renewing ??= renewOnce(credential.read()).finally(() => (renewing = null)));
}

async function renewOnce(held) {
  const renewed = await redeem({ grant_type: "refresh_token" }).catch((error) => {
    if (error.code === "sign_in_refused") return { ...held, renewable: false };
    if (error.code === "unavailable") error.code = "provider_down";
    throw error;
  });
  // The visitor may have signed out meanwhile.
  if (credential.read()?.secret !== held.secret) return;
  // If someone else has signed in from another tab, the cookie is theirs now.
  credential.write(subjectOf(renewed) === subjectOf(held) ? renewed : { ...held, renewable: false });
}

function subjectOf({ secret }) {
  return JSON.parse(atob(secret.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub;
}
