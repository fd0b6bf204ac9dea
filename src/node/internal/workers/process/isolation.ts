import { spawn } from "node:child_process"
import type { Socket } from "node:net"
import { fileURLToPath } from "node:url"
import type { Isolation } from "../isolation.ts"
import type { WorkerConfig } from "../options.ts"
import { directoryLeft } from "../preloads.ts"
import { defectReply, faultReport, type FromWorker } from "../protocol.ts"
import { inheritedFlags, inheritedNodeOptions } from "./flags.ts"
import { CHANNEL_FD, frameOf, OUT_OF_MEMORY_FD, frameReader, throughFrame } from "./frames.ts"
import { HAS_GROUPS, killWorker } from "./group.ts"
import { memoryFlags } from "./memory.ts"

/** What a process is started with, as JSON in its one argument. */
export interface Boot {
  readonly config: WorkerConfig
  readonly parentPid: number
  /** The directory to move to, once the preloads have run. */
  readonly directory: string | undefined
}

const argumentsOf = (config: WorkerConfig, directory: string | undefined): ReadonlyArray<string> => [
  ...inheritedFlags(process.execArgv),
  ...memoryFlags(config.memoryLimitMb),
  fileURLToPath(new URL("./main.js", import.meta.url)),
  JSON.stringify({ config, parentPid: process.pid, directory } satisfies Boot)
]

export const processIsolation: Isolation = {
  copy: throughFrame,

  start: (config, listener) => {
    const cwd = directoryLeft()
    const child = spawn(process.execPath, argumentsOf(config, cwd && process.cwd()), {
      cwd,
      env: { ...process.env, NODE_OPTIONS: inheritedNodeOptions(process.env.NODE_OPTIONS) },
      stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"],
      detached: HAS_GROUPS,
      windowsHide: true
    })
    const { pid } = child
    if (pid === undefined) {
      // The system is out of processes or file descriptors, say. The reason follows in an event.
      child.on("error", (error) => listener.exited("load", error))
      return { send: () => {}, taken: () => 0, keepAlive: () => {}, kill: () => {} }
    }

    const channel = child.stdio[CHANNEL_FD] as Socket
    const outOfMemory = child.stdio[OUT_OF_MEMORY_FD] as Socket
    const pipes = [channel, outOfMemory]
    // A pipe fails when the process has died, and its exit says more about that.
    for (const pipe of pipes) pipe.on("error", () => {}).unref()
    let taken = 0
    const read = frameReader<FromWorker>({
      onFrame: (isReceipt) => (taken += Number(isReceipt)),
      onMessage: (message) => listener.receive(message),
      onBadMessage: (error) => listener.receive(defectReply(error)),
      onBroken: (error) => listener.receive(faultReport("crashed", error))
    })
    channel.on("data", read)

    let hasExited = false
    const kill = (): void => (hasExited ? undefined : killWorker(pid))

    outOfMemory.on("data", kill)
    child.on("exit", () => {
      // This ends the programs that it left running. Later, its id could be another process's.
      if (HAS_GROUPS) kill()
      hasExited = true
      for (const pipe of pipes) pipe.ref()
    })
    child.on("close", (code, signal) => {
      if (outOfMemory.bytesRead > 0) listener.exited("outOfMemory", new Error(`over ${config.memoryLimitMb} MB`))
      else if (signal !== null) listener.exited("crash", new Error(`ended by ${signal}`))
      else listener.exited("exit", new Error(`exit code ${code}`))
    })

    return {
      send: (message) => void channel.write(frameOf(message)),
      taken: () => taken,
      keepAlive: (isNeeded) => (isNeeded ? child.ref() : child.unref()),
      kill
    }
  }
}
