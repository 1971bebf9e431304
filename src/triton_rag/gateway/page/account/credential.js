// Holds the visitor's key or access token, and renews a token before it runs out.

import { send } from "../http.js";
import { Stored } from "../storage.js";

const RENEW_AFTER_SHARE_OF_LIFE = 0.8;

// `secret` is the key or the access token. A token may also have `refreshToken` and `renewAt`.
export const credential = new Stored("credential");
let renewing = null;

export async function authorization() {
  const held = credential.read();
  if (held?.refreshToken && Date.now() > held.renewAt) {
    await (renewing ??= renew(held).finally(() => (renewing = null)));
  }
  const secret = credential.read()?.secret;
  return secret ? { Authorization: `Bearer ${secret}` } : {};
}

// Exchanges an OAuth grant for a credential.
export async function redeem(grant) {
  const tokens = await (await send("page/sign-in/token", { json: grant })).json();
  return {
    secret: tokens.access_token,
    refreshToken: tokens.refresh_token ?? grant.refresh_token,
    renewAt: Date.now() + (tokens.expires_in ?? 60) * 1000 * RENEW_AFTER_SHARE_OF_LIFE,
  };
}

async function renew(held) {
  let renewed = held;
  try {
    renewed = await redeem({ grant_type: "refresh_token", refresh_token: held.refreshToken });
  } catch (error) {
    // Either way the old token serves until it runs out. A provider that was only down is asked again.
    if (error.code === "sign_in_refused") renewed = { secret: held.secret };
  }
  // The visitor may have signed out meanwhile.
  if (credential.read()?.secret === held.secret) credential.write(renewed);
}
