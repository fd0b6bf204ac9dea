import type * as Fiber from "effect/Fiber"
import { enclosingOf, limitsLeft } from "../../../internal/kit.ts"

/** In milliseconds. */
export type Limits = Readonly<Record<"queue" | "connect" | "write" | "read", number>>

/** The limits that the user set. */
export type OwnLimits = { readonly [Wait in keyof Limits as `${Wait}Timeout`]?: number | undefined }

/** So that the policy's timer rings first, and the caller gets the policy's error. */
const AFTER_THE_POLICY = 1000

/** A limit that the user set stands. A default gives way to any longer timeout or deadline around the request. */
export const limitsFor = (own: OwnLimits, sender: Fiber.Fiber<unknown, unknown>): Limits => {
  const least = Math.max(...limitsLeft(enclosingOf(sender))) + AFTER_THE_POLICY
  return {
    queue: own.queueTimeout ?? Math.max(10_000, least),
    connect: own.connectTimeout ?? Math.max(2000, least),
    write: own.writeTimeout ?? Math.max(30_000, least),
    read: own.readTimeout ?? Math.max(30_000, least)
  }
}
