import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { headers } from "./answers.ts"
import { body, script, style } from "./assets.generated.ts"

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
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Resilience</title>
<link rel="icon" href="data:,">
<style nonce="${nonce}">${style}</style>
${body}
<script nonce="${nonce}">${script}</script>
</html>
`
  return HttpServerResponse.text(html, {
    contentType: "text/html; charset=utf-8",
    headers: { ...headers, "content-security-policy": rules.join("; ") }
  })
}
