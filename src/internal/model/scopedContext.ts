/** `Effect.annotateLogsScoped` and its like change their fiber's context until a scope closes. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"

type Services = Context.Context<never>

/** Makes on the current fiber the changes that work made on a fiber of its own, and undoes them with the scope. */
export const adoptChanges = (before: Services, after: Services): Effect.Effect<void> =>
  Effect.uninterruptible(
    Effect.withFiber((fiber) => {
      const changes = [...after.mapUnsafe].filter(([key, value]) => before.mapUnsafe.get(key) !== value)
      const original = fiber.context.mapUnsafe
      const undo = Effect.sync(() => {
        const services = new Map(fiber.context.mapUnsafe)
        for (const [key] of changes) {
          if (original.has(key)) services.set(key, original.get(key))
          else services.delete(key)
        }
        fiber.setContext(Context.makeUnsafe(services))
      })
      const scope = fiber.getRef(OptionalScope)
      fiber.setContext(Context.makeUnsafe(new Map([...original, ...changes])))
      return scope === undefined ? Effect.void : Scope.addFinalizer(scope, undo)
    })
  )

/** `Effect.updateService`, but whatever else the effect changes in its context stays changed. */
export const updating = <A, E, R, S>(
  effect: Effect.Effect<A, E, R>,
  key: Context.Reference<S>,
  update: (value: S) => S
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const original = fiber.getRef(key)
    const set = (value: S): undefined => {
      fiber.setContext(Context.add(fiber.context, key, value))
    }
    const updated = Effect.suspend(() => {
      set(update(original))
      return effect
    })
    return Effect.onExitPrimitive(updated, () => set(original))
  })

/** The scope, if there is one. A reference is the quickest thing to look up. */
export const OptionalScope = Context.Reference<Scope.Scope | undefined>(Scope.Scope.key, {
  defaultValue: () => undefined
})

/** `current` with the given keys as they are in `original`. A key that `original` lacks gets its default. */
export const restoring = (
  current: Services,
  original: Services,
  keys: ReadonlyArray<Context.Key<unknown, unknown>>
): Services => keys.reduce((context, key) => Context.add(context, key, Context.getUnsafe(original, key)), current)

/** A span or a scope keeps the result that it ended with, as a fiber does. */
export const withoutResults = (context: Services): Services => Context.omit(Scope.Scope, Tracer.ParentSpan)(context)
