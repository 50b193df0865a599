// Stands in for the server in the test that kills it: runs the model in argv[2], and prints a line when it is ready.
import { startLocalModel } from "../../src/models/local/local-model.ts";
import { createOutbound } from "../../src/net/fetch.ts";

const { env, argv } = process;
await startLocalModel({ file: argv[2], env, outbound: createOutbound(env), report: console.log }).ready();
