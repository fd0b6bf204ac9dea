/** HTTP clients, and the SDKs that are built on one. Below a lost connection they all have the platform's own error. */
import type { Codes, Shape } from "../Facts.ts"

const RESPONSE = { status: "response.status", headers: "response.headers", body: "response.data" }

/** It says most of these with a 400. The code is the error's `name`, and the end of the body's `__type`. */
export const AWS: Codes = {
  throttled:
    /(^|#)((EC2|Request)?Throttl(ed|ing)|TooManyRequests|SlowDown|PriorRequestNotComplete|(Request|Bandwidth)?LimitExceeded|ProvisionedThroughputExceeded)(Exception)?$/,
  duplicate: /(^|#)ConditionalCheckFailedException$/,
  contention: /(^|#)(Transaction(Conflict|InProgress)Exception|ConditionalRequestConflict)$/,
  timeout: /(^|#)RequestTimeout(Exception)?$/
}

/** What axios, got, superagent, the AWS SDK, OpenAI, Anthropic and Google GenAI say of input that they will not send. */
export const NOT_SENT =
  /^(Unsupported protocol |protocol mismatch$|The `\w+` method cannot be used with a body|Option '.*': Expected |Use `undefined` instead|`url` (protocol )?must |Cannot send value of type|Header name must be|The value of the `.*` header contains|(No|Empty) value provided for input HTTP label|Bucket name shouldn't|Path parameters result in path with invalid|Streaming is required for|contents are required$|model is required and|invalid model parameter$)/

/** superagent puts `http://` before any other URL, and then looks its scheme up as a host. Its errors all have a `response`. */
const lookedUpScheme = (error: { readonly hostname?: string }): boolean =>
  "response" in error && /^(s?ftps?|file|wss?|https?)$/.test(error.hostname ?? "")

const AI_BAD_INPUT =
  /^AI_(Invalid(Prompt|Argument|ToolInput|MessageRole|DataContent)|MissingToolResults|UnsupportedFunctionality|NoObjectGenerated|TypeValidation)Error$/

export const HTTP: ReadonlyArray<Shape> = [
  // axios calls it a cancellation when a signal times out.
  { has: { code: "ERR_CANCELED" }, means: "aborted", inside: "config.signal.reason" },
  { has: { isAxiosError: true, code: "ECONNABORTED" }, means: "timeout" },
  { has: { isAxiosError: true, message: "stream has been aborted" }, means: "failed" },
  // got
  {
    has: { options: true, code: true, name: /Error$/ },
    codes: {
      code: {
        aborted: /^ERR_ABORTED$/,
        answer: /^ERR_BODY_PARSE_FAILURE$/,
        failed: /^ERR_(HTTP_CONTENT_LENGTH_MISMATCH|READING_RESPONSE_STREAM)$/
      }
    },
    at: { status: "response.statusCode", headers: "response.headers", body: "response.body" }
  },
  // superagent
  { has: { code: "ECONNABORTED", timeout: true }, means: "timeout" },
  { has: lookedUpScheme, means: "answer" },
  { has: { code: "ABORTED", message: "Aborted" }, means: "aborted" },
  { has: { response: { status: true, text: true, header: true } }, at: { ...RESPONSE, body: "response.text" } },
  // Octokit's GraphQL errors come with a 200.
  {
    has: { name: "GraphqlResponseError" },
    codes: { "errors.0.type": { throttled: /^RATE_LIMITED$/ } },
    at: { headers: "headers" },
    means: "answer"
  },
  // ky and ofetch, and then axios, Octokit and any other error with a response
  { has: { response: { status: true, headers: true }, data: true }, at: { ...RESPONSE, body: "data" } },
  { has: { response: { status: true, headers: true } }, at: RESPONSE },
  // With no response, it is axios that found the request bad.
  { has: { isAxiosError: true, code: /^ERR_BAD_(REQUEST|OPTION)/ }, means: "answer" },
  // undici
  { has: { code: "UND_ERR_RESPONSE" }, at: { status: "statusCode", headers: "headers", body: "body" } },
  // Stripe gives no status for a body that is not JSON, such as a proxy's 502.
  {
    has: { type: /^Stripe/, raw: true },
    codes: { type: { failed: /^StripeConnectionError$/ }, message: { failed: /^Invalid JSON received/ } },
    at: { status: "statusCode", headers: "headers", body: "raw" }
  },
  // AWS
  {
    has: { $metadata: true },
    codes: { name: AWS },
    at: { status: "$metadata.httpStatusCode", headers: "$response.headers" }
  },
  // OpenAI and Anthropic. An error event in a stream has a body and no status.
  { has: { message: "Request timed out." }, means: "timeout" },
  { has: { name: "APIConnectionTimeoutError" }, means: "timeout" },
  { has: { name: "APIConnectionError" }, means: "failed" },
  { has: { message: "Request was aborted." }, means: "aborted" },
  { has: { message: "Connection error." }, means: "failed" },
  { has: { headers: { get: true }, message: true }, at: { status: "status", headers: "headers", body: "error" } },
  // Google GenAI. Its own timeout is a bare `AbortError`, so no row can tell it from the caller's.
  { has: { name: "ApiError", message: /^([{[]|got status)/ }, at: { status: "status", body: "message" } },
  // Vercel's AI SDK
  { has: { name: "AI_APICallError" }, at: { status: "statusCode", headers: "responseHeaders", body: "responseBody" } },
  { has: { name: AI_BAD_INPUT }, means: "answer" }
]
