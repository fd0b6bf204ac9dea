// The real clients, under a policy with no `classify`. It is one program, so that it can also be run as a minified bundle.
import "./http.ts"
import "./rpc.ts"
import "./postgres.ts"
import "./mysql.ts"
import "./redis.ts"
import "./mongodb.ts"
