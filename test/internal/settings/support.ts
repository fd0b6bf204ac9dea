import { readFileSync } from "node:fs"
import { ConfigProvider, Effect, FileSystem, Layer, PlatformError, Stream } from "effect"
import { Policy, Settings } from "../../../src/index.ts"
import { stateOf } from "../../../src/internal/policy/handle.ts"

export const environment = (env: Record<string, string>) => ConfigProvider.layer(ConfigProvider.fromEnv({ env }))

/** The values that a live policy goes by, defaults included. */
export const configOf = <R>(service: Effect.Effect<Policy.Any, never, R>) =>
  Effect.map(service, (policy) => stateOf(policy).config)

export const linesOf = (error: { readonly message: string }) =>
  error.message
    .split("\n")
    .slice(1)
    .map((line) => line.trim())

/** A file in memory, so that watching it takes virtual time. With no text it does not exist. */
export const fakeFile = (text: string | undefined) => {
  const file = {
    text,
    reads: 0,
    layer: FileSystem.layerNoop({
      stream: (path): Stream.Stream<Uint8Array, PlatformError.PlatformError> =>
        Stream.suspend(() => {
          file.reads++
          const missing = { _tag: "NotFound", module: "FileSystem", method: "open", pathOrDescriptor: path } as const
          return file.text === undefined
            ? Stream.fail(PlatformError.systemError(missing))
            : Stream.make(new TextEncoder().encode(file.text))
        })
    })
  }
  return file
}

export const fromText = <const S extends ReadonlyArray<Settings.Service>>(
  services: S,
  text: string | undefined,
  env: Record<string, string> = {}
) => Layer.provide(Settings.layer(services, { file: "settings.yaml" }), [fakeFile(text).layer, environment(env)])

/** `Settings.check`, which gives the warnings. */
export const checked = (services: ReadonlyArray<Settings.Service>, text: string, env: Record<string, string> = {}) =>
  Effect.provide(Settings.check(services, { file: "settings.yaml" }), [fakeFile(text).layer, environment(env)])

/** The lines of the error with which a layer fails. */
export const refusal = <A, E extends { readonly message: string }>(layer: Layer.Layer<A, E>) =>
  Layer.build(layer).pipe(Effect.scoped, Effect.flip, Effect.map(linesOf))

export const fixture = (name: string) =>
  readFileSync(new URL(`../../fixtures/settings/${name}`, import.meta.url), "utf8")
