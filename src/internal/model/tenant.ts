import * as Context from "effect/Context"
import * as Hash from "effect/Hash"
import type { Tenant } from "../../Tenant.ts"

/** All the calls that have no tenant count as this one. */
export const NO_TENANT: Tenant = { id: "", weight: 1 }

/** Give it only what `makeTenant` made, and read it with `tenantIn`. */
export const CurrentTenant = Context.Reference<Tenant>("effect-resilience/Tenant", { defaultValue: () => NO_TENANT })

/** Of a keyed policy, and of a tenant too, since a quota takes its id for a key. */
export const LONGEST_KEY = 512

/** A look-up in the context costs a twentieth of a call, which a program without tenants need not pay. */
let isInUse = false

/** An id often comes from a request, so one of any length is cut down to size. */
export const shortened = (id: string): string =>
  id.length > LONGEST_KEY ? `${id.slice(0, LONGEST_KEY / 4)}…${Hash.string(id) >>> 0}` : id

/** No id, or an empty one, is `NO_TENANT`. */
export const makeTenant = (id: string | undefined, weight = 1): Tenant => {
  if (id === undefined || id === "") return NO_TENANT
  isInUse = true
  return { id: shortened(id), weight }
}

export const tenantIn = (context: Context.Context<never>): Tenant =>
  isInUse ? Context.get(context, CurrentTenant) : NO_TENANT
