// A Cloudflare Worker that uses promises alone, and makes its policies as it loads.
import type { Policy } from "../../src/index.ts"
import { Resilience } from "../../src/promise/index.ts"

/** Filled in by the bundler. */
declare const OPTIONS: Pick<Policy.Options, "bulkhead" | "timeout">

const resilience = await Resilience.make({ api: OPTIONS })
const { api } = resilience.policies

const routes: Record<string, (path: string) => Promise<string>> = {
  run: (path) => api.run(async (signal) => (await fetch(`http://backend/${path}`, { signal })).text()),
  fetch: async (path) => (await api.fetch(`http://backend/${path}`)).text(),
  health: async () => (await resilience.health()).status
}

export default {
  async fetch(request: Request) {
    const [route, path] = new URL(request.url).pathname.slice(1).split("/")
    return new Response(await routes[route!]!(path!).catch((error) => error._tag ?? String(error)))
  }
}
