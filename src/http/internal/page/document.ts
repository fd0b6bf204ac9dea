import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { headers } from "./answers.ts"
import { body, script, style } from "./assets.generated.ts"
import { Markup, wholePage } from "./markup.ts"

/** The page holds no data, so anyone may load it. The browser lets it run only its own script, and never in a frame. */
export const page = (): HttpServerResponse.HttpServerResponse => {
  const nonce = crypto.randomUUID()
  const rules = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src 'nonce-${nonce}'`,
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'"
  ]
  return HttpServerResponse.text(wholePage("Resilience", new Markup(body), { nonce, script, style }), {
    contentType: "text/html; charset=utf-8",
    headers: { ...headers, "content-security-policy": rules.join("; ") }
  })
}
