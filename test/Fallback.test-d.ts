import { Effect } from "effect"
import { expectTypeOf, it } from "vitest"
import { Fallback } from "../src/index.ts"

declare const text: Effect.Effect<string, "down">
declare const response: Effect.Effect<Response, "down">

it("whenDown hands its function the error, or a response if the effect gives one", () => {
  const plain = text.pipe(Fallback.whenDown("f", (error) => Effect.succeed([error])))
  expectTypeOf(plain).toEqualTypeOf<Effect.Effect<string | Array<"down">, "down">>()
  const piped = response.pipe(Fallback.whenDown("f", (error) => Effect.succeed([error])))
  expectTypeOf(piped).toEqualTypeOf<Effect.Effect<Response | Array<Response | "down">, "down">>()
  const direct = Fallback.whenDown(response, "f", (error) => Effect.succeed([error]))
  expectTypeOf(direct).toEqualTypeOf<typeof piped>()
})

it("whenDown can be kept in a variable, for any effect", () => {
  const orZero = Fallback.whenDown("f", () => Effect.succeed(0))
  expectTypeOf<Effect.Success<ReturnType<typeof orZero<string, never>>>>().toEqualTypeOf<string | number>()
  expectTypeOf(Effect.asVoid(text.pipe(orZero))).toEqualTypeOf<Effect.Effect<void, unknown>>()
})
