import type { FileSystem, Layer } from "effect"
import { expectTypeOf, test } from "vitest"
import { type InvalidOptions, Settings } from "../../src/index.ts"
import { Inventory, Payments } from "../internal/settings/services.ts"

test("the layers provide exactly their services, and can fail", () => {
  expectTypeOf(Payments.layerConfig).toEqualTypeOf<Layer.Layer<Payments, InvalidOptions>>()
  expectTypeOf(Settings.layer([Payments, Inventory], { file: "a.yaml" })).toEqualTypeOf<
    Layer.Layer<Payments | Inventory, Settings.InvalidSettings, FileSystem.FileSystem>
  >()
})

test("only declared services can be listed", () => {
  // @ts-expect-error a layer is not a service class
  Settings.layer([Payments.layer], { file: "a.yaml" })
})
