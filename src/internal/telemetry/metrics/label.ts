const LONGEST_LABEL = 256

/** A user's text as a label value. Lone surrogates would all be exported alike, and so as duplicate series. */
export const labelOf = (text: string): string => text.slice(0, LONGEST_LABEL).replace(/\p{Surrogate}/gu, "\uFFFD")
