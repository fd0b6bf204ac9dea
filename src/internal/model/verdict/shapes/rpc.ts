/** grpc-js and Connect, which share gRPC's codes. */
import type { Codes, Shape } from "../Facts.ts"

const GRPC: Codes = {
  aborted: /^1$/,
  failed: /^(2|13|15)$/,
  timeout: /^4$/,
  duplicate: /^6$/,
  forbidden: /^7$/,
  throttled: /^8$/,
  contention: /^10$/,
  unavailable: /^14$/,
  unauthorized: /^16$/
}

const DETAILS: Codes = {
  // These have the codes for "too many requests" and "internal error", though the message is at fault.
  answer:
    /message larger than max|message with a size larger|^message size .*is larger than|^Request message serializ|^serialize /,
  // A lost connection has the code for an outage, or for the caller's own cancellation.
  failed: /^(read ECONNRESET|Connection dropped|Call cancelled$|http\/2 stream closed)/,
  // Connect calls a proxy's 429 "unavailable".
  throttled: /^HTTP 429$/
}

export const RPC: ReadonlyArray<Shape> = [
  {
    has: { code: /^\d+$/, details: true, metadata: { getMap: true } },
    codes: { details: DETAILS, code: GRPC },
    at: { headers: ({ metadata }: { metadata: { getMap(): object } }) => metadata.getMap() },
    means: "answer"
  },
  {
    has: { name: "ConnectError" },
    codes: { rawMessage: DETAILS, code: GRPC },
    at: { headers: "metadata" },
    means: "answer"
  }
]
