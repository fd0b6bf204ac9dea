/** The page's requests. The token stays in this tab, and goes out only in a header. */
const TOKEN = `token for ${location.pathname}`

/** A server that hangs must show as lost, and not as calm. */
const TIME_LIMIT = 5000

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN) !== null

export const keepToken = (token: string): void => sessionStorage.setItem(TOKEN, token.trim().replace(/[^ -~]/g, "?"))

/** The service itself said no. */
export class Refused extends Error {
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

/** With a body it is a POST. The address is relative, so that the page works under any prefix. */
export const ask = async (route: string, body?: object): Promise<Response> => {
  const response = await fetch(`${location.origin}${location.pathname.replace(/\/$/, "")}/${route}`, {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: {
      ...(body && { "content-type": "application/json" }),
      ...(hasToken() && { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` })
    },
    signal: AbortSignal.timeout(TIME_LIMIT)
  })
  if (response.ok) return response
  const { message } = (await response.json().catch(() => ({}))) as { message?: string }
  // With no message, the answer is a proxy's, and says nothing of what the service did.
  throw message === undefined ? new Error(String(response.status)) : new Refused(response.status, message)
}
