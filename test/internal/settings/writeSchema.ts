import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { jsonSchema } from "./jsonSchema.ts"

writeFileSync("settings.schema.json", JSON.stringify(jsonSchema()))
execFileSync("npx", ["oxfmt", "settings.schema.json"])
