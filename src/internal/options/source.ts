import type { Source } from "../../Policy.ts"
import { isPolicy, isPolicyService } from "../model/source.ts"
import { leaf } from "./Option.ts"

/** An option whose value is a `Policy.Source`. */
export const SourceSchema = leaf<Source<unknown>>(
  { kind: "code" },
  "a policy or its service class",
  (input) => isPolicy(input) || isPolicyService(input)
)
