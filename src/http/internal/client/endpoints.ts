/** How a request finds its way to a balancer's endpoint. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpClientError, InvalidUrlError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import { InvalidOptions } from "../../../Errors.ts"
import { type BalancedRunner, type Pool, show } from "../../../internal/kit.ts"
import type { Endpoint } from "../../ResilientClient.ts"

type Request = HttpClientRequest.HttpClientRequest

/** Runs a request's attempts. Each is told its endpoint, if the policy is a balancer. */
export type Runner = BalancedRunner<Endpoint | undefined>

const ABSOLUTE = /^[a-z][\w+.-]*:\/\//i

const urlOf = (endpoint: Endpoint): string => (typeof endpoint === "string" ? endpoint : endpoint.url)

/** Node takes the TLS server name from the `Host` header. */
export const addressedTo = (request: Request, endpoint: Endpoint): Request => {
  const base = urlOf(endpoint)
  const isBare = request.url === "" || request.url.startsWith("?")
  const sent = isBare
    ? HttpClientRequest.setUrl(request, base + request.url)
    : HttpClientRequest.prependUrl(request, base)
  const keepsHost = typeof endpoint === "string" || request.headers.host !== undefined
  return keepsHost ? sent : HttpClientRequest.setHeader(sent, "host", endpoint.host)
}

/** The request that an attempt began with, if it names its `Host`. */
export const FirstRequest = Context.Reference<Request | undefined>("effect-resilience/FirstRequest", {
  defaultValue: () => undefined
})

/** `HttpClient.followRedirects` takes a `Host` header along wherever it goes. This lets a transport see that it has. */
export const forOwnOrigin = <A, E, R>(request: Request, send: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  request.headers.host === undefined ? send : Effect.provideService(send, FirstRequest, request)

/** For a transport: the request without a `Host` that was meant for another origin. */
export const withOwnHost = (request: Request, first: Request | undefined): Request => {
  if (first === undefined || first.url === request.url || first.headers.host !== request.headers.host) return request
  return originOf(first) === originOf(request) ? request : HttpClientRequest.removeHeader(request, "host")
}

/** No real origin is longer: a host name has at most 253 characters. */
const LONGEST_ORIGIN = 300

/** Requests with a bad URL share one, and fail in the wrapped client as they would without us. */
export const originOf = (request: Request): string =>
  Option.getOrUndefined(HttpClientRequest.toUrl(request))?.origin.slice(0, LONGEST_ORIGIN) ?? "invalid URL"

/** Turns requests into ones that any endpoint can take. */
export class Paths {
  private readonly pool: Pool
  /** The start of the last absolute URL. An SDK sends the same one each time, even once that endpoint has gone. */
  private known: string | undefined
  private readonly baseUrl: string | undefined

  constructor(pool: Pool, baseUrl: string | undefined) {
    this.pool = pool
    this.baseUrl = baseUrl
    const problems = [
      ...pool.endpoints().flatMap(({ name, value }) => (isBaseUrl(urlOf(value as Endpoint)) ? [] : [notUrl(name)])),
      ...(baseUrl === undefined || isBaseUrl(baseUrl) ? [] : [notUrl(baseUrl, "baseUrl")])
    ]
    if (problems.length > 0) throw new InvalidOptions({ policy: pool.name, problems })
  }

  /** A URL that is somebody else's is an error. Sent to an endpoint, it would get an answer from the wrong server. */
  relative(request: Request): Request | HttpClientError {
    const { url } = request
    if (!ABSOLUTE.test(url)) return request
    const base = [this.baseUrl, this.known].find((base) => base !== undefined && isUnder(url, base)) ?? this.find(url)
    if (base !== undefined) return HttpClientRequest.setUrl(request, url.slice(withoutSlash(base).length))
    const description = `${JSON.stringify(this.pool.name)} takes a path, or a URL under its baseUrl or one of its endpoints`
    return new HttpClientError({ reason: new InvalidUrlError({ request, description }) })
  }

  private find(url: string): string | undefined {
    const bases = this.pool.endpoints().flatMap(({ value }) => basesOf(value as Endpoint))
    const base = bases.find((base) => isUnder(url, base))
    this.known = base ?? this.known
    return base
  }
}

const isBaseUrl = (url: unknown): boolean => typeof url === "string" && /^https?:\/\//i.test(url) && URL.canParse(url)

const notUrl = (got: string, option = "endpoints"): InvalidOptions["problems"][number] => ({
  path: [option],
  message: `expected a base URL such as "http://10.0.0.1:8080", got ${show(got)}`
})

/** An address goes by its name as well. */
const basesOf = (endpoint: Endpoint): ReadonlyArray<string> =>
  typeof endpoint === "string"
    ? [endpoint]
    : [endpoint.url, endpoint.url.replace(/\/\/[^/]*/, () => `//${endpoint.host}`)]

const withoutSlash = (url: string): string => (url.endsWith("/") ? url.slice(0, -1) : url)

const isUnder = (url: string, base: string): boolean => {
  const start = withoutSlash(base)
  return url.startsWith(start) && (url.length === start.length || "/?".includes(url[start.length]!))
}
