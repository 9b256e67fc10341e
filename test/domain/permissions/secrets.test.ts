import { expect, it } from "vitest";
import { Secrets, secretsIn, secretsOfServer } from "../../../src/domain/permissions/secrets.ts";

const scrubbed = (found: ReadonlyArray<string>, text: string) => {
  const secrets = new Secrets();
  for (const secret of found) secrets.add(secret);
  return secrets.scrub(text);
};

it.each([
  ["AUTH_MODE", "disabled"],
  ["AUTH", "disabled"],
  ["AUTH_FLOW", "completed"],
  ["MCP_AUTH", "oauth2-proxy"],
  ["AUTH0_DOMAIN", "example.auth0.com"],
  ["TOKEN_URL", "https://example.com/oauth2/token"],
  ["API_KEY_HEADER", "Authorization"],
  ["SECRET_NAME", "database"],
  ["SSH_AUTH_SOCK", "/run/user/1000/keyring/ssh"],
  ["GOOGLE_APPLICATION_CREDENTIALS", "/srv/project/account.json"],
  ["KEYBOARD_LAYOUT", "japanese"],
  ["PARTITION_KEY", "customer_id"],
  ["MAX_TOKENS", "10000000"],
  ["POSTGRES_PASSWORD", "postgres"],
  ["REPOSITORY", "ssh://git@example.com/app"],
])("%s=%s is no secret", (name, value) => {
  expect(scrubbed(secretsIn([{ name, value }]), value)).toBe(value);
});

it.each([
  ["API_KEY", "plainletters"],
  ["PGPASSWORD", "correct horse battery"],
  ["DB_PASSWORD_PROD", "12345678"],
  ["SECRET_KEY_BASE", "abcdefghij"],
  ["KEYCLOAK_CLIENT_SECRET", "abcdefghij"],
  ["BASIC_AUTH", "me:letmein"],
  ["AWS_SECRET_ACCESS_KEY", "/short/base64/like"],
  ["TOKEN_URL", "https://example.com/hooks/x7Kp2mQ9vL4nR8sT"],
  ["AUTH_URL", "https://example.com/?key=letmein"],
  ["SECRET_FILE", "3f2b8c1e-7a4d-4e6f-9b0a-5c8d7e6f1a2b"],
  ["DATABASE_URL", "postgres://me:p@ss@db/app"],
  ["REMOTE", "https://a-long-token@example.com/app"],
])("%s=%s is one", (name, value) => {
  expect(scrubbed(secretsIn([{ name, value }]), value)).toBe("[REDACTED]");
});

it("masks a URL's password by itself too", () => {
  expect(scrubbed(secretsIn([{ name: "DB", value: "postgres://me:letmein-now@db" }]), "pw letmein-now")).toBe(
    "pw [REDACTED]",
  );
});

it("takes a header for a secret unless it is plainly a setting", () => {
  const given = { "X-Login": "letmein-now", "MCP-Protocol-Version": "2025-06-18", "X-Tier": "production" };
  const headers = Object.entries(given).map(([name, value]) => ({ name, value }));
  const found = secretsOfServer({ type: "http", name: "web", url: "http://localhost", headers });
  expect(scrubbed(found, Object.values(given).join(" "))).toBe("[REDACTED] 2025-06-18 production");
});

it("masks the secret fields of a JSON credential a line at a time, and not its other fields", () => {
  const credential = JSON.stringify({ type: "authorized_user", client_secret: "letmein-now" }, null, 2);
  expect(credential.split("\n").map((line) => scrubbed([credential], line).trim())).toEqual([
    "{",
    '"type": "authorized_user",',
    '"client_secret": "[REDACTED]"',
    "}",
  ]);
});
