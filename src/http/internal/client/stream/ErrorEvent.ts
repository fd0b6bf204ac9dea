import * as Result from "effect/Result"

export interface ServerSentEvent {
  readonly name: string
  readonly data: string
  /** If not, only the start of its data was kept. */
  readonly isWhole: boolean
}

/** Anthropic's and OpenAI's. */
const ERROR_NAME = /^(error|response\.failed)$/

/** OpenAI repeats the whole prompt in `response.failed`, after the error. */
const FIRST_ERROR = /"error": ?\{[^{}]*\}/

/** The event with which a stream broke off. `classify` sees it as a body's error does, but the caller only gets its bytes. */
export class ErrorEvent extends Error {
  override readonly name = "ErrorEvent"
  readonly data: string

  private constructor(data: string) {
    super("the stream ended with an error event")
    this.data = data
  }

  /** Only an event's name and its outer fields make it an error. A model's text lies deeper, and may say anything. */
  static from({ data, isWhole, name }: ServerSentEvent): ErrorEvent | undefined {
    if (ERROR_NAME.test(name)) return new ErrorEvent(isWhole ? data : `{${FIRST_ERROR.exec(data)?.[0] ?? ""}}`)
    return isWhole && saysError(data) ? new ErrorEvent(data) : undefined
  }
}

const saysError = (data: string): boolean => {
  if (!data.includes('"error"')) return false
  const json = Result.getOrUndefined(Result.try((): { error?: unknown; type?: unknown } | null => JSON.parse(data)))
  return Boolean(json?.error) || ERROR_NAME.test(typeof json?.type === "string" ? json.type : "")
}
