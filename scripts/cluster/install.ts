// Fetches a cluster's programs ahead of their first use.
import { installPostgres } from "./postgres.ts";
import { installS3 } from "./s3.ts";

await installPostgres();
await installS3();
