/** The context that every task gets from its caller: log annotations, trace parent and deadline. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { formatJson } from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { CurrentLogAnnotations } from "effect/References"
import * as Tracer from "effect/Tracer"
import { type Bounds, CurrentEnclosing, Enclosing, enclosingOf, timeLeft, Timer } from "../../../internal/kit.ts"

export interface Ambient {
  readonly annotations: Readonly<Record<string, unknown>>
  readonly span: Pick<Tracer.AnySpan, "traceId" | "spanId" | "sampled"> | undefined
  readonly timeLeft: number
}

export const ambientOf = (fiber: Fiber.Fiber<unknown, unknown>): Ambient | undefined => {
  const { span } = fiber.cache
  const annotations = fiber.getRef(CurrentLogAnnotations)
  const left = timeLeft(enclosingOf(fiber))
  if (span === undefined && left === Infinity && Record.isEmptyReadonlyRecord(annotations)) return undefined
  return {
    annotations: Record.map(annotations, cloneable),
    span: span && { traceId: span.traceId, spanId: span.spanId, sampled: span.sampled },
    timeLeft: left
  }
}

/** An annotation must not be able to fail a call, and a redacted one must stay redacted. */
const cloneable = (value: unknown): unknown => {
  try {
    return Predicate.isObjectKeyword(value) || Predicate.isSymbol(value) ? JSON.parse(formatJson(value)) : value
  } catch {
    return null
  }
}

/** A deadline to read. The caller's side enforces it, and alone knows whether it still binds. */
class CallersDeadline implements Bounds {
  readonly expiresAt = Infinity
  readonly hasExpired = false
  readonly blamesStartsBy = -Infinity
  readonly timer: Timer
  readonly deadlineAt: number
  state: Bounds["state"] = "running"

  constructor(timer: Timer, left: number) {
    this.timer = timer
    this.deadlineAt = timer.now() + left
  }

  expire(): void {
    this.state = "finished"
  }

  hold(): void {}
  letGo(): void {}
}

export const runIn = <A, E>(
  services: Context.Context<never>,
  ambient: Ambient | undefined,
  work: Effect.Effect<A, E>
): Fiber.Fiber<A, E> => {
  if (ambient === undefined) return Effect.runForkWith(services)(work)
  const deadline = new CallersDeadline(Timer.of(services), ambient.timeLeft)
  const annotations = { ...Context.get(services, CurrentLogAnnotations), ...ambient.annotations }
  let context = services.pipe(
    Context.add(CurrentLogAnnotations, annotations),
    Context.add(CurrentEnclosing, new Enclosing(undefined, deadline))
  )
  if (ambient.span !== undefined) context = Context.add(context, Tracer.ParentSpan, Tracer.externalSpan(ambient.span))
  const fiber = Effect.runForkWith(context)(work)
  fiber.addObserver(() => deadline.expire())
  return fiber
}
