import { defineConfig } from "vitest/config"

// Vitest needs this to print a failure, and Node 20 lacks it.
Map.groupBy ??= <K, T>(items: Iterable<T>, keyOf: (item: T, index: number) => K): Map<K, Array<T>> => {
  const groups = new Map<K, Array<T>>()
  for (const [index, item] of [...items].entries()) {
    const key = keyOf(item, index)
    groups.set(key, [...(groups.get(key) ?? []), item])
  }
  return groups
}

const demo = "test/examples/checkout.test.ts"

// `npm run test:slow` runs these, so that `npm test` takes minutes.
const slow = "test/**/*.slow.test.ts"

// The core's tests that start no server or process. `npm run test:core` runs these alone, with no build.
const core = [
  // The tests of telemetry fill tables that a whole process shares, so each needs its own copy of the modules.
  // Those of settings, stalls and lifetimes use real files, time or processes, and simulated fairness is slow.
  "test/internal/!(telemetry|settings)/**/!(stalls).test.ts",
  "test/{Balancer,Bulkhead,CircuitBreaker,Deadline,KeyedPolicy,Policy,RateLimiter,Tenant}/!(fairness|lifetime).test.ts",
  "test/{Backoff,Fallback,LastKnownGood,Retry,TimeLimiter}.test.ts",
  "test/combinations/*.property.test.ts"
]

export default defineConfig({
  test: {
    silent: "passed-only",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Vitest would leave one processor idle, which on two doubles the time.
    maxWorkers: "100%",
    projects: [
      // Loading Effect afresh for each file would take longer than these tests do.
      {
        extends: true,
        test: { name: "core", include: core, exclude: [slow], isolate: false, sequence: { groupOrder: 1 } }
      },
      {
        extends: true,
        test: {
          name: "main",
          include: ["test/**/*.test.ts"],
          exclude: [...core, "test/clients/**", demo, slow],
          sequence: { groupOrder: 2 },
          typecheck: { enabled: true, include: ["test/**/*.test-d.ts"], tsconfig: "test/tsconfig.types.json" }
        }
      },
      { extends: true, test: { name: "slow", include: [slow], sequence: { groupOrder: 4 } } },
      // It runs in real time against real timeouts, so `npm run test:demo` gives it the machine to itself.
      { extends: true, test: { name: "demo", include: [demo], sequence: { groupOrder: 3 } } }
    ]
  }
})
