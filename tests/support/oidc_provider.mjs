// Runs npm's oidc-provider for one MCP server: `node oidc_provider.mjs RESOURCE`. It prints its address.

import { createServer } from "node:http";
import Provider, { errors } from "oidc-provider";

const resource = process.argv[2];
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;

function getResourceServerInfo(_, indicator) {
  if (indicator !== resource) throw new errors.InvalidTarget();
  return { scope: "tides", accessTokenTTL: 3 };
}

const provider = new Provider(issuer, {
  clients: [{ client_id: "hosted", client_secret: "hosted", grant_types: [], response_types: [], redirect_uris: [] }],
  scopes: ["openid", "offline_access", "tides"],
  clockTolerance: 0,
  rotateRefreshToken: true,
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: { enabled: true, getResourceServerInfo },
  },
});
server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
