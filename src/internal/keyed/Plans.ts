import * as Effect from "effect/Effect"
import * as MutableHashMap from "effect/MutableHashMap"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { Config } from "../config/Config.ts"
import { validate } from "../config/configure.ts"
import { applyOverrides } from "../config/overrides.ts"

const MOST_KEPT = 1000

export type OptionsFor = (key: string) => object | null | undefined

/** Each key's config: the policy's own, with what `optionsFor` gives for the key laid over it. */
export class Plans {
  readonly base: Config
  readonly optionsFor: OptionsFor | undefined
  private readonly name: string
  /** Checking options is slow, so it is done once for each plan, and once for plans that are equal. */
  private readonly byIdentity = new WeakMap<object, Config>()
  private readonly byValue = MutableHashMap.empty<object, Config>()

  constructor(name: string, base: Config, optionsFor: OptionsFor | undefined) {
    this.name = name
    this.base = base
    this.optionsFor = optionsFor
  }

  /** It is `base` only for a key with no plan. Throws `InvalidOptions`, or whatever `optionsFor` throws. */
  configOf(key: string): Config {
    const plan = this.optionsFor?.(key)
    if (plan === undefined || plan === null) return this.base
    return this.byIdentity.get(plan) ?? this.learn(plan)
  }

  /**
   * For where no caller could hear of a bad plan. The key's next call will. Until then it keeps what it `has`, since
   * under another config it could forget what it has spent.
   */
  configOr(key: string, has: Config): Config {
    if (this.optionsFor === undefined) return this.base
    return Result.getOrElse(
      Result.try(() => this.configOf(key)),
      () => has
    )
  }

  private learn(plan: object): Config {
    const { base, byIdentity, byValue, name } = this
    // Either would pass for a plan that sets nothing.
    if (Predicate.isPromiseLike(plan) || Effect.isEffect(plan)) {
      throw new TypeError(`optionsFor of ${JSON.stringify(name)}: expected options, got a promise or an effect`)
    }
    const config = Option.getOrElse(MutableHashMap.get(byValue, plan), () => {
      const options = applyOverrides(name, base.options, plan, { source: "code" })
      const checked = Effect.runSync(Effect.flatMap(options, (each) => validate(name, each)))
      if (MutableHashMap.size(byValue) >= MOST_KEPT) MutableHashMap.clear(byValue)
      MutableHashMap.set(byValue, plan, checked)
      return checked
    })
    byIdentity.set(plan, config)
    return config
  }
}
