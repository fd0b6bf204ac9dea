import * as Effect from "effect/Effect"
import { InvalidOptions } from "../../Errors.ts"

export const invalid = (path: ReadonlyArray<string>, message: string): Effect.Effect<never> =>
  Effect.die(new InvalidOptions({ policy: "ResilientRpc", problems: [{ path, message }] }))
