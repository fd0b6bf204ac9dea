/** The toolkit's own answers, on a `node:http` response. */
import type { ServerResponse } from "node:http"
import type { ErrorResponse } from "../../../http/Ingress.ts"

export type Answer = Omit<ErrorResponse, "status"> & { readonly status: number }

type Writer = Pick<ServerResponse, "end" | "writeHead">

/** What describes the body that the handler meant to send. Its other headers stay, such as those for CORS. */
const OF_THE_BODY = /^(content-(?!security)|etag$|last-modified$|cache-control$|expires$|transfer-encoding$)/

export const send = (response: ServerResponse, { body, headers, status }: Answer, writer: Writer = response): void => {
  for (const name of response.getHeaderNames()) if (OF_THE_BODY.test(name)) response.removeHeader(name)
  const head = { ...headers, "content-length": Buffer.byteLength(body) }
  Reflect.apply(writer.writeHead, response, [status, head])
  Reflect.apply(writer.end, response, [body])
}

/**
 * Answers for a handler that may still be running. What it writes later is dropped, where Node would throw. The connection
 * is closed, since a framework that finds its response gone may cut that under the next request.
 */
export const answerFor = (response: ServerResponse, answer: Answer, writer: Writer): void => {
  response.shouldKeepAlive = false
  send(response, answer, writer)
  const ignore = (): ServerResponse => response
  const write = (...written: Array<unknown>): ServerResponse => {
    const done = written.at(-1)
    if (typeof done === "function") process.nextTick(done)
    return response
  }
  const headers = { setHeader: ignore, setHeaders: ignore, appendHeader: ignore, removeHeader: ignore }
  Object.assign(response, headers, { writeHead: ignore, flushHeaders: ignore, write, end: write })
}
