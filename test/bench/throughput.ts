// The requests a second of two servers, side by side, under load from a third process.
import { connect } from "node:net"
import { isolated, type Paired, paired } from "./harness.ts"

export const CONNECTIONS = 32
const SLICE = 100

/** Gives a function that loads the port for a slice. Raw sockets are cheap, so the server sets the pace. */
const connections = (port: number, size: number, header: string) => {
  const request = Buffer.from(`GET / HTTP/1.1\r\nhost: localhost\r\n${header}\r\n`)
  let [answered, until] = [0, 0]
  const open = () => {
    let left = 0
    let done = () => {}
    const callback = (length: number, bytes: Uint8Array): boolean => {
      if (left === 0) {
        const head = Buffer.from(bytes.buffer, 0, Math.min(length, 512)).toString("latin1")
        if (!head.startsWith("HTTP/1.1 200")) throw new Error(`Unexpected reply: ${head}`)
        left = head.indexOf("\r\n\r\n") + 4 + size
      }
      if ((left -= length) > 0) return true
      answered++
      if (performance.now() < until) socket.write(request)
      else done()
      return true
    }
    const socket = connect({ port, host: "127.0.0.1", onread: { buffer: new Uint8Array(1 << 20), callback } })
    return () =>
      new Promise<void>((resolve) => {
        done = resolve
        socket.write(request)
      })
  }
  const loops = Array.from({ length: CONNECTIONS }, open)
  return async () => {
    const start = performance.now()
    ;[answered, until] = [0, start + SLICE]
    await Promise.all(loops.map((loop) => loop()))
    return (answered * 1000) / (performance.now() - start)
  }
}

export const load = (basePort: number, otherPort: number, size: number, header: string): Promise<Paired> =>
  paired(connections(basePort, size, header), connections(otherPort, size, header))

/** `size` is that of each response's body, and `header` a line to add to each request. */
export const loadBoth = (basePort: number, otherPort: number, size: number, header = ""): Promise<Paired> =>
  isolated(import.meta.url, "load", basePort, otherPort, size, header)
