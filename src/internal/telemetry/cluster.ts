/** The workers of `node:cluster` can share a port, so what one of them says must not pass for the whole service's. */

/** This process's number, if it is such a worker. Only a forked process has `send`, so no other loads the module. */
export const clusterWorker = (): number | undefined =>
  globalThis.process?.send &&
  (process.getBuiltinModule?.("node:cluster") as { readonly worker?: { readonly id: number } } | undefined)?.worker?.id

/** Without this label, a scrape of another worker would look like a counter that had jumped or been reset. */
export const workerLabel = (): { readonly worker?: string } => {
  const worker = clusterWorker()
  return worker === undefined ? {} : { worker: String(worker) }
}
