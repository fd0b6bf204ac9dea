// grpc-js and Connect, against a grpc-js server that answers with the code that it is asked for.
import { after, before, describe, it } from "node:test"
import { promisify } from "node:util"
import { create, createFileRegistry } from "@bufbuild/protobuf"
import { file_google_protobuf_wrappers, FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt"
import { createClient, type Interceptor, type Transport } from "@connectrpc/connect"
import { createConnectTransport, createGrpcTransport } from "@connectrpc/connect-node"
import * as grpc from "@grpc/grpc-js"
import { abortAfter, check, checkFlood, type Expected, refusal, WAIT } from "../clientChecks.ts"
import { breakAt, closedPort, serve } from "./servers.ts"

const TEXT = ".google.protobuf.StringValue"
const file = create(FileDescriptorProtoSchema, {
  name: "test.proto",
  syntax: "proto3",
  dependency: [file_google_protobuf_wrappers.proto.name],
  service: [{ name: "Test", method: [{ name: "Ask", inputType: TEXT, outputType: TEXT }] }]
})
const service = createFileRegistry(file, () => file_google_protobuf_wrappers).getService("Test")!

// A `StringValue` of under 128 bytes is a tag, a length and the text.
const encode = (text: string) => Buffer.concat([Buffer.from([10, text.length]), Buffer.from(text)])
const decode = (bytes: Buffer) => bytes.subarray(2).toString()

interface Setup {
  readonly port: number
  readonly text: string
  readonly signal?: AbortSignal
  readonly timeout?: number
  readonly interceptors?: Array<Interceptor>
}

const viaGrpc = ({ port, signal, text, timeout = Infinity }: Setup) =>
  new Promise((resolve, reject) => {
    const options = { "grpc.enable_retries": 0, "grpc.enable_http_proxy": 0, "grpc.use_local_subchannel_pool": 1 }
    const client = new grpc.Client(`ipv4:127.0.0.1:${port}`, grpc.credentials.createInsecure(), options)
    const call = client.makeUnaryRequest(
      "/Test/Ask",
      encode,
      decode,
      text,
      { deadline: Date.now() + timeout },
      (error, value) => {
        client.close()
        return error ? reject(error) : resolve(value)
      }
    )
    signal?.addEventListener("abort", () => call.cancel())
  })

const viaConnect =
  (transport: (options: never) => Transport, httpVersion: "1.1" | "2") =>
  ({ interceptors, port, signal, text, timeout }: Setup) => {
    const client = createClient(
      service,
      transport({ baseUrl: `http://127.0.0.1:${port}`, httpVersion, interceptors } as never)
    )
    return (client["ask"] as (request: object, options: object) => Promise<unknown>)(
      { value: text },
      { signal, timeoutMs: timeout }
    )
  }

const { status } = grpc
const CODES: ReadonlyArray<readonly [string, grpc.status, Expected]> = [
  ["not found", status.NOT_FOUND, "answer"],
  ["bad input", status.INVALID_ARGUMENT, "answer"],
  ["a conflict", status.ALREADY_EXISTS, "answer"],
  ["an expired key", status.UNAUTHENTICATED, "answer"],
  ["transactions that clash", status.ABORTED, "contention"],
  ["an internal error", status.INTERNAL, "failure"],
  ["unavailable", status.UNAVAILABLE, "outage"]
]

describe("RPC", () => {
  const server = new grpc.Server({ "grpc.max_receive_message_length": 64 })
  let port = 0
  before(async () => {
    const ask: grpc.handleUnaryCall<string, string> = ({ request }, reply) => {
      const metadata = new grpc.Metadata()
      if (request === `${status.RESOURCE_EXHAUSTED}`) metadata.set("grpc-retry-pushback-ms", `${WAIT}`)
      reply({ code: Number(request), details: "no", metadata })
    }
    server.register("/Test/Ask", ask, encode, decode, "unary")
    port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure())
  })
  after(() => server.forceShutdown())

  for (const [name, call] of Object.entries({ "grpc-js": viaGrpc, Connect: viaConnect(createGrpcTransport, "2") })) {
    describe(name, () => {
      for (const [title, code, expected] of CODES)
        it(title, () => check(() => call({ port, text: `${code}` }), expected))
      it("throttling", () =>
        check(() => call({ port, text: `${status.RESOURCE_EXHAUSTED}` }), "failure", { waits: true }))
      it("a flood of messages that are too large", () => checkFlood(() => call({ port, text: "x".repeat(100) })))
      it("a flood of messages that cannot be encoded", () => checkFlood(() => call({ port, text: 5 as never })))
      it("a refused connection", async () => {
        const closed = await closedPort()
        await check(() => call({ port: closed, text: "5" }), "outage")
      })
      it("a reset", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "reset")
        await check(() => call({ port: proxy.port, text: "BREAK" }), "failure")
      })
      it("its own timeout", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "silence")
        await check(() => call({ port: proxy.port, text: "BREAK", timeout: 200 }), "failure")
      })
      it("the caller's abort", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "silence")
        await check(() => call({ port: proxy.port, text: "BREAK", signal: abortAfter(proxy.reached) }), "aborted")
      })
    })
  }

  describe("Connect's own protocol", () => {
    const call = viaConnect(createConnectTransport, "1.1")
    it("our refusal", () =>
      check(() => call({ port, text: "5", interceptors: [() => () => Promise.reject(refusal())] }), "refused"))
    for (const [code, expected] of [
      [404, "answer"],
      [429, "failure"],
      [500, "failure"],
      [503, "outage"]
    ] as const) {
      it(`a proxy's ${code}`, async (t) => {
        const { url } = await serve(t, (_, response) =>
          response.writeHead(code, { "retry-after": `${WAIT / 1000}` }).end()
        )
        await check(() => call({ port: Number(new URL(url).port), text: "" }), expected, { waits: code !== 404 })
      })
    }
  })
})
