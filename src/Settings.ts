/** Provides policies whose numbers come from YAML or JSON files and the environment, and can change while running. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { InvalidOptions } from "./Errors.ts"
import { stateOf } from "./internal/policy/handle.ts"
import { decodeOrThrow, show } from "./internal/options/problems.ts"
import { FinitePositiveDuration, Flag } from "./internal/options/schema.ts"
import { configure, validate, warningsAbout } from "./internal/config/configure.ts"
import { converted, either, leaf, Struct, withDefault } from "./internal/options/Option.ts"
import { describeChanges, describeOverridden } from "./internal/settings/changes.ts"
import { type Contents, readContents, watchContents } from "./internal/settings/file.ts"
import { type Loaded, makeLoader } from "./internal/settings/load.ts"
import { reportApplied, reportRejected, reportStopped, startReporting } from "./internal/settings/telemetry.ts"
import type { Any, Declared } from "./Policy.ts"

const MOST_LINES = 100

/** The settings file, or the environment beside it, cannot be used. `problems` lists every reason. */
export class InvalidSettings extends Schema.TaggedError<InvalidSettings>("effect-resilience/InvalidSettings")(
  "InvalidSettings",
  {
    /** Several are joined with commas, and then a problem in one of them has a `file` of its own. */
    file: Schema.String,
    problems: Schema.Array(
      Schema.Struct({ ...InvalidOptions.fields.problems.value.fields, file: Schema.optionalKey(Schema.String) })
    )
  }
) {
  override get message(): string {
    const lines = this.problems.slice(0, MOST_LINES).map(({ file, message, path }) => {
      const keys = path.map((key) => (/^[\w-]{1,300}$/.test(key) ? key : show(key)))
      const line = path.length === 0 ? `the file ${message}` : `${keys.join(".")}: ${message}`
      return file === undefined ? line : `${JSON.stringify(file)}: ${line}`
    })
    if (this.problems.length > MOST_LINES) lines.push(`and ${this.problems.length - MOST_LINES} more`)
    return [`Invalid settings for ${JSON.stringify(this.file)}:`, ...lines].join("\n  ")
  }
}

/** Where the settings are. */
export interface Options {
  /**
   * The path of a YAML or JSON file of at most 1 MiB, with policies by name under a top-level `resilience` key.
   * Of several, the later wins, option by option.
   */
  readonly file: string | ReadonlyArray<string>
  /** Apply the file again when it has changed. It is read `every` 500 ms by default. Default: false. */
  readonly watch?: boolean | { readonly every?: Duration.Input | undefined } | undefined
}

/** The service class of a policy, a keyed policy, a balancer or a worker pool. */
export type Service = Context.Key<unknown, unknown> &
  Pick<Declared<unknown, string, Any>, "policyName" | "options" | "~build">

const WatchSchema = Struct({ every: withDefault(FinitePositiveDuration, "500 millis") })

/** `true` is short for `{}`. */
const WatchFlag = converted(Flag, (isOn) => isOn && decodeOrThrow("watch", WatchSchema, {}))

const isPaths = (paths: ReadonlyArray<unknown>): boolean =>
  paths.length > 0 && paths.every((path) => typeof path === "string" && path !== "")

const OptionsSchema = Struct({
  file: leaf<Options["file"]>({ kind: "code" }, "a file's path, or a list of them", (input) => isPaths([input].flat())),
  watch: withDefault(either(WatchFlag, WatchSchema), false)
})

/**
 * Provides the services, in place of their own layers. Values come from the code, then the files, then the
 * environment, and the later wins. A reload is applied whole or not at all, and keeps each policy's state. The
 * `yaml` package is loaded when a file is first read. A wait of over an hour gets a warning, since `500m` is often meant
 * as `500ms`. So does a setting that can have no effect, and a policy or a section that the code lacks: the file may be
 * ahead of the code, as in a roll-back. A name that is a near miss of a policy's is an error.
 *
 * @example
 * ```ts
 * import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
 * import { Layer } from "effect"
 * import { Policy, Settings } from "effect-resilience"
 *
 * class Payments extends Policy.Service<Payments>()("payments", { timeout: "2 seconds" }) {}
 *
 * const Policies = Settings.layer([Payments], { file: "resilience.yaml", watch: true }).pipe(
 *   Layer.provide(NodeFileSystem.layer)
 * )
 * ```
 */
export const layer = <const Services extends ReadonlyArray<Service>>(
  services: Services,
  options: Options
): Layer.Layer<Services[number]["Identifier"], InvalidSettings, FileSystem.FileSystem> =>
  Layer.effectContext(provide([...new Set(services)], options))

/**
 * Checks files against the services as `layer` would, and builds nothing. It logs and returns the warnings. Unlike
 * `layer`, it refuses every policy and section that the code lacks.
 *
 * @example
 * ```ts
 * import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
 * import { Effect } from "effect"
 * import { Policy, Settings } from "effect-resilience"
 *
 * class Payments extends Policy.Service<Payments>()("payments", { timeout: "2 seconds" }) {}
 *
 * const inCi = Settings.check([Payments], { file: "resilience.yaml" }).pipe(Effect.provide(NodeFileSystem.layer))
 * ```
 */
export const check = (
  services: ReadonlyArray<Service>,
  options: Options
): Effect.Effect<ReadonlyArray<string>, InvalidSettings, FileSystem.FileSystem> =>
  Effect.gen(function* () {
    const { read, resolve } = yield* prepare("Settings.check", services, options)
    const { resolved, warnings } = yield* Effect.flatMap(read, resolve)
    const ofPolicies = yield* Effect.forEach(services, ({ policyName }, i) =>
      Effect.map(Effect.orDie(validate(policyName, resolved[i]!.options)), (config) =>
        warningsAbout(policyName, config)
      )
    )
    yield* Effect.forEach(ofPolicies.flat(), (warning) => Effect.logWarning(warning))
    return [...warnings, ...ofPolicies.flat()]
  })

/** Gives the two steps of a load: reading the files, and finding each service's options in what was read. */
const prepare = Effect.fnUntraced(function* (
  caller: "Settings.check" | "Settings.layer",
  services: ReadonlyArray<Service>,
  options: Options
) {
  const { file: given, watch } = decodeOrThrow(caller, OptionsSchema, options)
  const files = [given].flat()
  const file = files.join(", ")
  for (const service of services) yield* Effect.orDie(validate(service.policyName, service.options))
  const load = yield* makeLoader(services, files, caller === "Settings.check")
  const fs = yield* FileSystem.FileSystem
  const read = Effect.forEach(files, (path) => readContents(fs, path))
  const resolve = (contents: ReadonlyArray<Contents>): Effect.Effect<Loaded, InvalidSettings> =>
    Effect.suspend(() => Effect.fromResult(load(contents))).pipe(
      Effect.mapError((problems) => new InvalidSettings({ file, problems })),
      Effect.tap(({ warnings }) => Effect.forEach(warnings, (warning) => Effect.logWarning(warning)))
    )
  return { file, watch, read, resolve }
})

const provide = Effect.fnUntraced(function* (services: ReadonlyArray<Service>, options: Options) {
  const { file, read, resolve, watch } = yield* prepare("Settings.layer", services, options)
  const initial = yield* read
  let { resolved: current } = yield* resolve(initial)
  const built = yield* Effect.forEach(services, (service, i) => service["~build"](current[i]!.options))

  const reload = Effect.fnUntraced(function* (contents: ReadonlyArray<Contents>) {
    const { resolved: next } = yield* resolve(contents)
    const edited = [...next.keys()].filter((i) => !Equal.equals(next[i]!.layers, current[i]!.layers))
    const configs = yield* Effect.forEach(edited, (i) => configure(services[i]!.policyName, next[i]!.options))
    const changed: Array<string> = []
    const overridden: Array<string> = []
    edited.forEach((i, position) => {
      const state = stateOf(built[i]!)
      const before = state.config
      const named = (line: string): string => `${JSON.stringify(state.name)} ${line}`
      state.reconfigure(configs[position]!)
      changed.push(...describeChanges(before, state.config).map(named))
      overridden.push(...describeOverridden(current[i]!, next[i]!, state.config).map(named))
    })
    current = next
    return { changed, overridden }
  })

  if (watch !== false) {
    const onChange = (contents: ReadonlyArray<Contents>): Effect.Effect<void> =>
      Effect.matchEffect(reload(contents), {
        onSuccess: (applied) => reportApplied(file, applied),
        onFailure: (error) => reportRejected(file, error)
      })
    yield* startReporting(file)
    yield* watchContents(read, watch.every, initial, onChange).pipe(
      Effect.tapDefect((defect) => reportStopped(file, defect)),
      Effect.forkScoped
    )
  }
  return Context.mergeAll(...services.map((service, i) => Context.make(service, built[i]!)))
})
