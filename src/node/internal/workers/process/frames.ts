/**
 * Messages over a pipe, each as its length and then its structured clone. Node's own IPC channel would not do: the
 * module could write to it, it copies shared memory without a word, and it delivers a typed array as a view of the
 * whole message, so that the array's `buffer` holds other bytes too.
 */
import { Deserializer, Serializer } from "node:v8"

/** The worker's file descriptors, after the standard three. */
export const CHANNEL_FD = 3
/** A worker writes to this one when it has used too much memory, and the pool then kills it. */
export const OUT_OF_MEMORY_FD = 4

const LENGTH_BYTES = 6
/** A buffer up to this size is kept for the next message. Each new one brings a full garbage collection nearer. */
const MOST_KEPT_BYTES = 4 * 2 ** 20
const ROOM_FOR_LENGTH = new Uint8Array(LENGTH_BYTES)

/** A frame with no message. A worker sends one as each message begins to reach it. */
export const RECEIPT = new Uint8Array(LENGTH_BYTES)

/** Throws if the message cannot be cloned. */
export const frameOf = (message: unknown): Buffer => {
  const serializer = new Serializer()
  serializer.writeRawBytes(ROOM_FOR_LENGTH)
  serializer.writeHeader()
  serializer.writeValue(message)
  const frame = serializer.releaseBuffer()
  frame.writeUIntBE(frame.length - LENGTH_BYTES, 0, LENGTH_BYTES)
  return frame
}

const messageOf = (body: Buffer): unknown => {
  const deserializer = new Deserializer(body)
  deserializer.readHeader()
  return deserializer.readValue()
}

export const throughFrame = <A>(value: A): A => messageOf(frameOf(value).subarray(LENGTH_BYTES)) as A

interface Reader<Message> {
  /** A frame has begun. */
  readonly onFrame: (isReceipt: boolean) => void
  readonly onMessage: (message: Message) => void
  /** One message could not be rebuilt, as when it is nested too deeply. The next can still be read. */
  readonly onBadMessage: (error: unknown) => void
  /** Nothing more can be read. */
  readonly onBroken: (error: unknown) => void
}

/** Gives a function that takes the bytes of a pipe as they come, and keeps no reference to them. */
export const frameReader = <Message>({
  onBadMessage,
  onBroken,
  onFrame,
  onMessage
}: Reader<Message>): ((chunk: Buffer) => void) => {
  const length = Buffer.alloc(LENGTH_BYTES)
  let kept = Buffer.alloc(0)
  /** The length and the body are filled in turn. */
  let part = length
  let filled = 0
  let isBroken = false

  const startBody = (): void => {
    const size = length.readUIntBE(0, LENGTH_BYTES)
    onFrame(size === 0)
    if (size === 0) return
    try {
      part = size <= kept.length ? kept.subarray(0, size) : Buffer.allocUnsafe(size)
      if (size > kept.length && size <= MOST_KEPT_BYTES) kept = part
    } catch (error) {
      isBroken = true
      onBroken(error)
    }
  }

  const deliverBody = (): void => {
    let message: Message
    try {
      message = messageOf(part) as Message
    } catch (error) {
      return onBadMessage(error)
    } finally {
      part = length
    }
    onMessage(message)
  }

  return (chunk) => {
    for (let offset = 0; offset < chunk.length;) {
      if (isBroken) return
      const copied = chunk.copy(part, filled, offset)
      offset += copied
      filled += copied
      if (filled < part.length) return
      filled = 0
      if (part === length) startBody()
      else deliverBody()
    }
  }
}
