// Usage: node provider.js PORT SETTINGS. Runs npm's oidc-provider, with its own sign-in and consent pages.
// `POST /test` changes the settings, and returns how often each grant has been given.

import { generateKeyPairSync } from "node:crypto";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, settings] = [process.argv[2], JSON.parse(process.argv[3])];
const grants = { authorization_code: 0, refresh_token: 0 };
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "triton-rag-page",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [settings.page],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      defaultResource: () => settings.page,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "", audience: settings.audience, accessTokenFormat: settings.format }),
    },
  },
  ttl: { AccessToken: () => settings.token_seconds },
  extraTokenClaims: (_, token) => settings.users[token.accountId],
});
provider.on("grant.success", (context) => (grants[context.oidc.params.grant_type] += 1));
provider.use(async (context, next) => {
  if (context.path === "/test") {
    Object.assign(settings, await json(context.req));
    context.body = grants;
  } else if (settings.status) context.status = settings.status;
  else await next();
  // Its pages would otherwise load a font from the internet.
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.listen(port, "127.0.0.1", () => console.log("Listening"));
