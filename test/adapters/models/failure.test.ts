import { expect, test } from "vitest";
import { toModelError } from "../../../src/adapters/models/failure.ts";

const now = Date.parse("2030-01-01T00:00:00Z");
const classify = (statusCode: number, message: string, more?: object) =>
  toModelError({ statusCode, message, ...more }, now, "sk-secret");

test.each([
  ["1", 1000],
  ["0.5", 500],
  ["86400", 86_400_000],
  ["9999999999", 9_999_999_999_000],
  ["9".repeat(400), Number.MAX_SAFE_INTEGER],
  ["Tue, 01 Jan 2030 00:00:30 GMT", 30_000],
  ["Mon, 31 Dec 2029 00:00:00 GMT", 0],
  ["soon", undefined],
  ["-5", undefined],
  ["", undefined],
])("Retry-After %j is a wait of %s ms", (value, wait) => {
  expect(classify(429, "Slow down", { responseHeaders: { "retry-after": value } }).retryAfterMs).toBe(wait);
});

test("OpenAI's millisecond header and Google's RetryInfo are waits too", () => {
  expect(classify(429, "", { responseHeaders: { "retry-after": "1", "retry-after-ms": "20" } }).retryAfterMs).toBe(20);
  expect(classify(429, "", { responseBody: '{"details":[{"retryDelay": "7.5s"}]}' }).retryAfterMs).toBe(7500);
});

test.each([
  [400, "prompt is too long: 210000 tokens > 200000 maximum", "overflow"],
  [400, "input length and `max_tokens` exceed context limit: 1 + 2 > 2", "overflow"],
  [500, "the request exceeds the available context size", "overflow"],
  [413, "Payload Too Large", "overflow"],
  [429, "Too many tokens for this context window per minute", "rate_limited"],
  [429, "insufficient_quota", "quota"],
  [400, "Your credit balance is too low to access the API", "quota"],
  [400, "API key not valid. Please pass a valid API key.", "auth"],
  [400, "messages.1.content.0: Invalid `signature` in `thinking` block", "stale_thinking"],
  [400, "for 'role:assistant': property 'reasoning_content' is unsupported", "stale_thinking"],
  [400, "The reasoning_content in the thinking mode must be passed back to the API", "rejected"],
  [400, "thinking.budget_tokens: must be at least 1024", "rejected"],
  [404, "No such model", "rejected"],
  [529, "Overloaded", "unavailable"],
  [400, "Invalid request: Your request exceeded model token limit: 262144", "overflow"],
  [400, "Input tokens exceed the configured limit of 272000 tokens.", "overflow"],
  [400, "Please reduce the length of the messages or completion.", "overflow"],
  [400, "Input is too long for requested model.", "overflow"],
  [400, "Range of input length should be [1, 129024]", "overflow"],
  [400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192", "overflow"],
  [422, "`inputs` tokens + `max_new_tokens` must be <= 8193", "overflow"],
  [429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000.", "overflow"],
  [429, "Too many tokens, please wait before trying again.", "rate_limited"],
  [429, 'You exceeded your current quota {"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}', "rate_limited"],
  [429, 'You exceeded your current quota {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}', "quota"],
  [429, "Quota exceeded for metric: generate_content_free_tier_requests, limit: 0. Please retry in 9s.", "quota"],
  [429, "INSUFFICIENT QUOTA: You exceeded your current limit of concurrent requests.", "rate_limited"],
  [429, "Rate limit reached on tokens per day (TPD). Please try again in 7m12s.", "rate_limited"],
  [429, "Rate limit exceeded: free-models-per-day", "quota"],
  [429, "Too many tokens per day, please wait before trying again.", "quota"],
  [429, "Insufficient balance or no resource package. Please recharge.", "quota"],
  [429, "Your team has used all available credits or reached its monthly spending limit.", "quota"],
  [400, "You have reached your specified API usage limits.", "quota"],
  [403, "Key limit exceeded (total limit)", "quota"],
  [403, 'openai/gpt-5 requires moderation on OpenAI. Your input was flagged for "violence".', "moderated"],
  [
    400,
    "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
    "moderated",
  ],
  [403, "unsupported_country_region_territory", "rejected"],
  [403, "Forbidden", "auth"],
  [400, "Incorrect API key provided: xa***bc.", "auth"],
  [400, "tool_use_failed: Failed to call a function.", "bad_reply"],
  [501, "This server does not support that", "rejected"],
])("HTTP %i saying %j is %s", (status, message, reason) => {
  expect(classify(status, message).reason).toBe(reason);
});

test("a key that the provider echoes is masked, and a huge body is cut", () => {
  const { message } = classify(502, "Bad Gateway", { responseBody: `bad key sk-secret ${"x".repeat(1e6)}` });
  expect(message).toMatch(/^HTTP 502: bad key \[REDACTED\] x{1,1000}$/);
});

test.each([
  ["Rate limit reached. Please try again in 1.5s. Visit", 1500],
  ["Please try again in 6m0s.", 360_000],
  ["Please try again in 20ms", 20],
  ["Please try again in 1h2m3.5s", 3_723_500],
  ["Please retry after 20 seconds. To increase", 20_000],
  ["Please retry in 34.0741s.", 34_075],
  ["Wait 2 minutes and send it again", 120_000],
  ["Please try again in a moment", undefined],
  ["The limit is 60 messages", undefined],
])("the message %j asks for a wait of %s ms", (message, wait) => {
  expect(classify(429, message).retryAfterMs).toBe(wait);
});

test("what OpenRouter passes on from a provider is read, and shown", () => {
  const raw = JSON.stringify({ message: "prompt is too long" });
  const responseBody = JSON.stringify({ error: { message: "Provider returned error", metadata: { raw } } });
  expect(classify(400, "Provider returned error", { data: {}, responseBody })).toMatchObject({
    reason: "overflow",
    message: expect.stringContaining("prompt is too long"),
  });
});

test("a certificate that is not trusted is named, and not waited out", () => {
  const cause = new TypeError("fetch failed", { cause: new Error("self-signed certificate in certificate chain") });
  expect(toModelError(new Error("Cannot connect", { cause }), now, "")).toMatchObject({
    reason: "rejected",
    message: "Cannot connect: self-signed certificate in certificate chain",
  });
});
